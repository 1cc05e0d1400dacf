package cieval;

import java.lang.annotation.Annotation;
import java.lang.reflect.Constructor;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.platform.engine.DiscoverySelector;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.Launcher;
import org.junit.platform.launcher.LauncherDiscoveryRequest;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.TestPlan;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;
import org.junit.platform.launcher.listeners.SummaryGeneratingListener;
import org.junit.platform.launcher.listeners.TestExecutionSummary;

/** Finds and runs tests. A test is named by its class, or by JUnit's unique id if it is one of the project's own. */
final class JUnit {
    static final String SKIPPED = "JUnit skipped it, or found no test in it";
    private static Launcher launcher;

    private JUnit() {}

    static Guard.Outcome run(Project.World world, String test, long fuel) {
        boolean isOwn = test.startsWith("[");
        return Guard.run(world, fuel, () -> {
            if (test.startsWith(JUnit4.ID_PREFIX)) {
                JUnit4.run(world, test);
                return;
            }
            if (isOwn) {
                launch(DiscoverySelectors.selectUniqueId(test));
                return;
            }
            Class<?> type = world.loadClass(test);
            Method plain = plainTest(type);
            if (plain == null && world.project().writesJUnit4) {
                JUnit4.run(type);
                return;
            }
            if (plain == null) {
                launch(DiscoverySelectors.selectClass(type));
                return;
            }
            Constructor<?> constructor = type.getDeclaredConstructor();
            constructor.setAccessible(true);
            plain.setAccessible(true);
            plain.invoke(constructor.newInstance());
        });
    }

    /** Of each test method in a class: its unique id and its name. */
    static List<List<String>> discover(Project.World world, String className) {
        List<List<String>> found = new ArrayList<>();
        if (world.project().hasJUnit4) {
            Guard.run(world, Long.MAX_VALUE, () -> found.addAll(JUnit4.discover(world.loadClass(className))));
        }
        Guard.run(world, Long.MAX_VALUE, () -> {
            TestPlan plan = launcher().discover(request(DiscoverySelectors.selectClass(world.loadClass(className))));
            for (TestIdentifier root : plan.getRoots()) {
                for (TestIdentifier each : plan.getDescendants(root)) {
                    if (each.getSource().orElse(null) instanceof MethodSource method) {
                        found.add(List.of(each.getUniqueId(), method.getMethodName()));
                    }
                }
            }
        });
        return found;
    }

    /**
     * The one test of a class that uses nothing of JUnit but {@code @Test}. Calling it is far quicker than a launch.
     */
    private static Method plainTest(Class<?> type) throws ReflectiveOperationException {
        List<Method> annotated =
                Arrays.stream(type.getDeclaredMethods()).filter(method -> method.getAnnotations().length > 0).toList();
        if (annotated.size() != 1
                || Arrays.stream(type.getDeclaredFields()).anyMatch(f -> f.getAnnotations().length > 0)) {
            return null;
        }
        Method method = annotated.get(0);
        Annotation[] marks = method.getAnnotations();
        boolean isRunnable = method.getParameterCount() == 0 && method.getReturnType() == void.class
                && (method.getModifiers() & (Modifier.PRIVATE | Modifier.STATIC)) == 0;
        boolean isPlain = marks.length == 1 && (marks[0] instanceof Test || JUnit4.isPlainTest(marks[0]));
        return isPlain && isRunnable ? method : null;
    }

    private static void launch(DiscoverySelector selector) throws Throwable {
        SummaryGeneratingListener listener = new SummaryGeneratingListener();
        launcher().execute(request(selector), listener);
        TestExecutionSummary summary = listener.getSummary();
        if (!summary.getFailures().isEmpty()) {
            throw summary.getFailures().get(0).getException();
        }
        if (summary.getTestsSucceededCount() == 0) {
            throw new Hooks.Stopped(SKIPPED);
        }
    }

    private static LauncherDiscoveryRequest request(DiscoverySelector selector) {
        return LauncherDiscoveryRequestBuilder.request()
                .selectors(selector)
                .configurationParameter("junit.jupiter.execution.parallel.enabled", "false")
                .build();
    }

    private static Launcher launcher() {
        if (launcher == null) {
            Thread thread = Thread.currentThread();
            ClassLoader before = thread.getContextClassLoader();
            thread.setContextClassLoader(JUnit.class.getClassLoader()); // where it looks for engines
            launcher = LauncherFactory.create();
            thread.setContextClassLoader(before);
        }
        return launcher;
    }
}
