package cieval;

import java.lang.reflect.Executable;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;

/** Looks for round trips and idempotence among static methods of one argument, and writes those that always held. */
final class Laws {
    private static final int MIN_EVIDENCE = 10, MAX_EXAMPLES = 6;
    private static final long FUEL = 30_000;

    int executions;
    private final Subject subject;
    private final Project.World world;
    private final Members members;
    private final Inputs inputs;

    Laws(Subject subject, Project.World world, Members members, Inputs inputs) {
        this.subject = subject;
        this.world = world;
        this.members = members;
        this.inputs = inputs;
    }

    List<Map<String, Object>> find(List<Executable> entries, int effort, int size) {
        List<Map<String, Object>> tests = new ArrayList<>();
        List<Method> all = unary(members.entries);
        for (Method one : unary(entries)) {
            for (Method other : all) {
                for (List<Method> pair : one.equals(other) ? List.of(List.of(one, one))
                                                           : List.of(List.of(one, other), List.of(other, one))) {
                    Method first = pair.get(0), second = pair.get(1);
                    boolean fits = first.getReturnType() == second.getParameterTypes()[0]
                            && second.getReturnType() == first.getParameterTypes()[0];
                    List<Value> examples = fits && tests.size() < size ? examples(first, second, effort) : List.of();
                    if (!examples.isEmpty()) {
                        tests.add(write(first, second, examples));
                    }
                }
            }
        }
        return tests;
    }

    /** One input for each way through the code; none if the law fails once, or if the first method changes nothing. */
    private List<Value> examples(Method first, Method second, int effort) {
        Map<BitSet, Value> byPath = new LinkedHashMap<>();
        int[] evidence = {0};
        boolean[] holds = {true};
        Hooks.hadEffect = false;
        for (int tried = 0; tried < effort && holds[0]; tried++, executions++) {
            Value input = inputs.draw(first.getGenericParameterTypes()[0], 0);
            subject.coverage.take();
            Guard.run(world, FUEL, () -> {
                Object start = Objects.requireNonNull(input.build(world));
                Object middle = ((Method) world.twin(first)).invoke(null, start);
                holds[0] = false; // and stays so if the way back throws
                holds[0] = Objects.deepEquals(
                        first.equals(second) ? middle : start, ((Method) world.twin(second)).invoke(null, middle));
                evidence[0] += Objects.deepEquals(start, middle) ? 0 : 1;
                byPath.putIfAbsent(subject.coverage.take().probes(), input);
            });
        }
        if (!holds[0] || Hooks.hadEffect || evidence[0] < MIN_EVIDENCE) {
            return List.of();
        }
        return byPath.keySet()
                .stream()
                .sorted(Comparator.comparingInt(path -> - path.cardinality()))
                .limit(MAX_EXAMPLES)
                .map(byPath::get)
                .toList();
    }

    private Map<String, Object> write(Method first, Method second, List<Value> examples) {
        Source source = new Source(subject);
        Class<?> type = first.getParameterTypes()[0];
        String once = source.name(first.getDeclaringClass()) + "." + first.getName() + "(input)";
        String twice = source.name(second.getDeclaringClass()) + "." + second.getName() + "(" + once + ")";
        String listed = examples.stream().map(example -> example.write(source)).collect(Collectors.joining(", "));
        boolean isIdempotence = first.equals(second);
        List<String> statements =
                List.of("for (" + source.name(type) + " input : new " + source.name(type) + "[] {" + listed + "}) {",
                        "    " + (type.isArray() ? "assertArrayEquals(" : "assertEquals(")
                                + (isIdempotence ? once : "input") + ", " + twice + source.exactly(type) + ");",
                        "}");
        String outcome = isIdempotence
                ? "IsIdempotent"
                : "Undoes" + Character.toUpperCase(first.getName().charAt(0)) + first.getName().substring(1);
        return Map.of("callee", second.getName(), "outcome", outcome, "statements", statements, "imports",
                source.imports.values());
    }

    private static List<Method> unary(List<Executable> members) {
        return members.stream()
                .filter(member
                        -> member instanceof Method && Members.isStatic(member) && member.getParameterCount() == 1)
                .map(Method.class ::cast)
                .toList();
    }
}
