package cieval;

import java.lang.annotation.Annotation;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Finds and runs tests on the project's own JUnit 4, which is reached by reflection as any version may be there. */
final class JUnit4 {
    static final String ID_PREFIX = "[junit4]";
    private static final Pattern WRONG_NUMBER = Pattern.compile("expected:<-?\\d+> but was:<(-?\\d{1,19})>$");

    private JUnit4() {}

    /** Of each test in a class: an id for {@link #run}, and its method's name. */
    static List<List<String>> discover(Class<?> type) throws ReflectiveOperationException {
        List<List<String>> found = new ArrayList<>();
        for (Object test : tests(type)) {
            String name = (String) call(test, "getMethodName");
            // A class with no JUnit 4 test gets a stand-in for that error, and a suite lists the tests of others.
            boolean isOwn = ((String) call(test, "getClassName")).startsWith(type.getName());
            if (name != null && isOwn && !name.equals("initializationError")) {
                found.add(List.of(ID_PREFIX + type.getName() + "#" + test, name.split("\\[")[0]));
            }
        }
        return found;
    }

    static void run(ClassLoader world, String id) throws Throwable {
        String[] parts = id.substring(ID_PREFIX.length()).split("#", 2);
        Class<?> type = world.loadClass(parts[0]);
        Object test = tests(type).stream().filter(each -> each.toString().equals(parts[1])).findFirst().orElseThrow();
        Object all = request(type);
        launch(world, runnerClass(world, "Request").getMethod("filterWith", test.getClass()).invoke(all, test));
    }

    static void run(Class<?> type) throws Throwable {
        launch(type.getClassLoader(), request(type));
    }

    /** Whether it is {@code @Test}, with no exception expected and no time limit. */
    static boolean isPlainTest(Annotation mark) throws ReflectiveOperationException {
        return mark.annotationType().getName().equals("org.junit.Test") && call(mark, "timeout").equals(0L)
                && ((Class<?>) call(mark, "expected")).getName().equals("org.junit.Test$None");
    }

    /** What a failed assertion saw, if that is a text, a whole number or a truth value. */
    static Optional<Object> actual(Throwable thrown) {
        Matcher number = WRONG_NUMBER.matcher(String.valueOf(thrown.getMessage()));
        List<String> methods = Arrays.stream(thrown.getStackTrace())
                                       .filter(frame -> frame.getClassName().equals("org.junit.Assert"))
                                       .map(StackTraceElement::getMethodName)
                                       .toList();
        try {
            if (thrown.getClass().getName().equals("org.junit.ComparisonFailure")) {
                return Optional.ofNullable(call(thrown, "getActual"));
            } else if (methods.contains("assertEquals") && number.find()) {
                long value = Long.parseLong(number.group(1));
                return Optional.of(value == (int) value ? (Object) (int) value : (Object) value);
            }
        } catch (ReflectiveOperationException | NumberFormatException unreadable) {
            return Optional.empty();
        }
        String asked = methods.isEmpty() ? "" : methods.get(methods.size() - 1);
        return asked.matches("assert(True|False)") ? Optional.of(asked.equals("assertFalse")) : Optional.empty();
    }

    private static void launch(ClassLoader world, Object request) throws Throwable {
        Class<?> core = runnerClass(world, "JUnitCore");
        Object runner = core.getConstructor().newInstance();
        Object result = core.getMethod("run", runnerClass(world, "Request")).invoke(runner, request);
        for (Object failure : (List<?>) call(result, "getFailures")) {
            throw (Throwable) call(failure, "getException");
        }
        if (call(result, "getRunCount").equals(0)) {
            throw new Hooks.Stopped(JUnit.SKIPPED);
        }
    }

    /** Their descriptions. */
    private static List<Object> tests(Class<?> type) throws ReflectiveOperationException {
        Object runner = runnerClass(type.getClassLoader(), "Request").getMethod("getRunner").invoke(request(type));
        List<Object> pending = new ArrayList<>(), found = new ArrayList<>();
        pending.add(runnerClass(type.getClassLoader(), "Runner").getMethod("getDescription").invoke(runner));
        while (!pending.isEmpty()) {
            Object each = pending.remove(0);
            pending.addAll((List<?>) call(each, "getChildren"));
            if (call(each, "isTest").equals(true)) {
                found.add(each);
            }
        }
        return found;
    }

    private static Object request(Class<?> type) throws ReflectiveOperationException {
        return runnerClass(type.getClassLoader(), "Request").getMethod("aClass", Class.class).invoke(null, type);
    }

    private static Class<?> runnerClass(ClassLoader world, String name) throws ClassNotFoundException {
        return world.loadClass("org.junit.runner." + name);
    }

    private static Object call(Object target, String method) throws ReflectiveOperationException {
        Class<?> type = target instanceof Annotation mark ? mark.annotationType() : target.getClass();
        return type.getMethod(method).invoke(target);
    }
}
