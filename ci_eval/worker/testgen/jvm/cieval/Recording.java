package cieval;

import java.lang.reflect.Array;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.StringJoiner;
import java.util.regex.Pattern;

/** Plays a scenario and writes down what it sees as assertions. A mutant that changes this text is killed by it. */
final class Recording {
    private static final long FUEL = 30_000;
    private static final int MAX_TEXT = 200, MAX_ITEMS = 32, MAX_OBSERVERS = 8;
    // Of an object, or of a folder of this job.
    private static final Pattern ADDRESS = Pattern.compile("@[0-9a-f]{4,}|\\$\\$Lambda|"
            + Pattern.quote(System.getProperty("user.dir")) + "|" + Pattern.quote(System.getenv("HOME")));
    private static final Pattern ASSERTION = Pattern.compile("assert|try ");
    private static final ClassValue<List<Method>> OBSERVERS = new ClassValue<>() {
        @Override
        protected List<Method> computeValue(Class<?> type) {
            return Members.observers(type).stream().limit(MAX_OBSERVERS).toList();
        }
    };

    final Scenario scenario;
    final Source source;
    /** False if the inputs could not be built, or the code did not end, or it did more than compute. */
    final boolean isComplete;
    Throwable thrown;
    Object result;
    /** Set if what was thrown looks like a bug, so that the test is written to fail. */
    String crash;
    private final Subject subject;
    private final Project.World world;

    Recording(Subject subject, Scenario scenario, Project.World world) {
        this.subject = subject;
        this.scenario = scenario;
        this.world = world;
        source = new Source(subject);
        isComplete = Guard.runsPurely(world, FUEL, this::play);
    }

    boolean isWorthKeeping() {
        return isComplete
                && (crash != null || source.statements.stream().anyMatch(line -> ASSERTION.matcher(line).lookingAt()));
    }

    boolean isSameAs(Recording other) {
        return isComplete == other.isComplete && source.statements.equals(other.source.statements);
    }

    private void play() throws Throwable {
        Value made = scenario.receiver();
        Object receiver = made == null ? null : java.util.Objects.requireNonNull(made.build(world));
        String variable = made == null ? null : source.declare(made.type(), "subject", made.write(source));
        for (Value.Call call : scenario.calls()) {
            Object[] built = Value.buildAll(call.arguments(), world);
            List<String> written = new ArrayList<>();
            for (Value argument : call.arguments()) {
                String text = argument.write(source);
                boolean mayChange = call.type() == void.class && !argument.hasNull()
                        && (argument.type().isArray() || Appendable.class.isAssignableFrom(argument.type()));
                written.add(mayChange ? source.declare(argument.type(), "argument", text) : text);
            }
            String expression = call.write(source, variable, written);
            try {
                result = call.invoke(world, receiver, built);
            } catch (InvocationTargetException error) {
                expect(error.getCause(), expression);
                return;
            }
            if (call.type() == void.class || receiver != null && result == receiver) {
                source.statements.add(call.type() == void.class ? expression + ";"
                                                                : "assertSame(" + variable + ", " + expression + ");");
            } else if (!check(result, expression, call.type())) {
                inspect(result, call.type(), expression);
            }
            for (int index = 0; index < built.length; index++) {
                if (written.get(index).startsWith("argument")) {
                    check(built[index], written.get(index), call.arguments().get(index).type());
                }
            }
        }
        if (receiver != null) {
            observe(receiver, made.type(), variable);
        }
    }

    private void expect(Throwable error, String expression) throws Throwable {
        if (error instanceof Error || !source.sees(error.getClass())) {
            throw error;
        }
        thrown = error;
        crash = Failures.trace(subject, error).orElse(null);
        if (crash != null && scenario.hasNull()) {
            throw error; // neither a bug nor a promise
        }
        if (crash == null) {
            source.expectThrown(error.getClass(), expression);
        } else {
            source.statements.add(expression + ";");
        }
    }

    private void inspect(Object value, Class<?> declared, String expression) throws Throwable {
        if (source.sees(declared) && !OBSERVERS.get(declared).isEmpty()) {
            observe(value, declared, source.declare(declared, "result", expression));
        } else {
            source.statements.add("assertNotNull(" + expression + ");");
        }
    }

    private void observe(Object value, Class<?> declared, String variable) throws Throwable {
        for (Method observer : OBSERVERS.get(declared)) {
            try {
                Object seen = ((Method) world.twin(observer)).invoke(value);
                check(seen, variable + "." + observer.getName() + "()", observer.getReturnType());
            } catch (InvocationTargetException refused) {
                if (refused.getCause() instanceof Error error) {
                    throw error;
                }
            }
        }
    }

    /** Writes an assertion of the whole value, if it can be spelt out. */
    private boolean check(Object value, String expression, Class<?> declared) {
        Optional<String> assertion;
        if (value == null) {
            assertion = Optional.of("assertNull(" + expression);
        } else if (value instanceof Boolean truth && declared != Object.class) {
            assertion = Optional.of((truth ? "assertTrue(" : "assertFalse(") + expression);
        } else if (value instanceof Double real && Double.isFinite(real) && declared == double.class) {
            // The last digits of Math's results differ between processors.
            String tolerance = Math.abs(real) < 1e6 ? "1e-9" : "1e" + (int) (Math.log10(Math.abs(real)) - 12);
            assertion = Optional.of("assertEquals(" + real + ", " + expression + ", " + tolerance);
        } else if (value instanceof Enum<?> member && source.sees(member.getDeclaringClass())) {
            assertion = Optional.of("assertEquals(" + source.name(member.getDeclaringClass()) + "." + member.name()
                    + ", " + expression);
        } else if (declared.isArray()) {
            assertion = items(value).map(items
                    -> "assertArrayEquals(new " + source.name(declared) + " " + items + ", " + expression
                            + source.exactly(declared));
        } else if (Source.literal(value).isPresent()) {
            assertion = spell(value).map(literal
                    -> "assertEquals(" + source.comparable(literal, value, declared) + ", " + expression
                            + source.exactly(declared));
        } else if (value instanceof Collection || value instanceof Map || value instanceof CharSequence
                || value instanceof Optional || value instanceof Number
                || value instanceof java.time.temporal.Temporal) {
            assertion = spell(value.toString())
                                .map(literal -> "assertEquals(" + literal + ", " + expression + ".toString()");
        } else {
            assertion = Optional.empty();
        }
        assertion.ifPresent(text -> source.statements.add(text + ");"));
        return assertion.isPresent();
    }

    private static Optional<String> spell(Object value) {
        boolean isUnfit = value instanceof String text && (text.length() > MAX_TEXT || ADDRESS.matcher(text).find());
        return isUnfit ? Optional.empty() : Source.literal(value);
    }

    private static Optional<String> items(Object array) {
        StringJoiner items = new StringJoiner(", ", "{", "}");
        for (int index = 0; index < Array.getLength(array); index++) {
            Object item = Array.get(array, index);
            Optional<String> literal = array instanceof byte[] ? Optional.of(item.toString()) : spell(item);
            if (literal.isEmpty() || index >= MAX_ITEMS) {
                return Optional.empty();
            }
            items.add(literal.get());
        }
        return Optional.of(items.toString());
    }
}
