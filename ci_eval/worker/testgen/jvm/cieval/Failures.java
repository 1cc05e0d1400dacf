package cieval;

import java.util.Arrays;
import java.util.Optional;
import java.util.Set;

/** Tells a fault of the class under test from a refusal that it means. */
final class Failures {
    // The JVM or the standard library throws these when code overlooks a case.
    private static final Set<Class<?>> OVERSIGHTS = Set.of(NullPointerException.class, ArithmeticException.class,
            ClassCastException.class, IndexOutOfBoundsException.class, ArrayIndexOutOfBoundsException.class,
            StringIndexOutOfBoundsException.class, NegativeArraySizeException.class);

    private Failures() {}

    /** The exception's type and the method that it came from, if it is an oversight that the source never mentions. */
    static Optional<String> trace(Subject subject, Throwable thrown) {
        boolean isOversight = OVERSIGHTS.contains(thrown.getClass())
                && !subject.source.contains(thrown.getClass().getSimpleName())
                && !(thrown instanceof IndexOutOfBoundsException && subject.source.contains("IndexOutOfBounds"));
        return Arrays.stream(thrown.getStackTrace())
                .filter(frame -> isOversight && subject.classNames.contains(frame.getClassName()))
                .findFirst()
                .map(frame
                        -> thrown.getClass().getName() + " in " + frame.getClassName() + "." + frame.getMethodName());
    }

    static String describe(Throwable thrown) {
        String[] text = {thrown.getClass().getName()};
        Guard.run(Failures.class.getClassLoader(), 100_000,
                () -> { text[0] = thrown instanceof Hooks.Stopped ? thrown.getMessage() : thrown.toString(); });
        return text[0].substring(0, Math.min(text[0].length(), 2000));
    }
}
