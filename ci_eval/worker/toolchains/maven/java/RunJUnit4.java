import java.lang.reflect.Modifier;
import java.util.HashSet;
import java.util.Set;
import org.junit.runner.Description;
import org.junit.runner.JUnitCore;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;

/** Runs classes with JUnit 4. The arguments are the classes' names. */
public class RunJUnit4 extends RunListener {
    private final Results results = new Results();
    private final Set<Description> settled = new HashSet<>();

    public static void main(String[] arguments) throws Exception {
        RunJUnit4 listener = new RunJUnit4();
        JUnitCore core = new JUnitCore();
        core.addListener(listener);
        for (String name : arguments) {
            Class<?> tests = Class.forName(name, false, RunJUnit4.class.getClassLoader());
            if (!Modifier.isAbstract(tests.getModifiers())) {
                core.run(tests);
            }
        }
        listener.results.finish();
    }

    @Override
    public void testStarted(Description test) {
        settled.remove(test);
    }

    @Override
    public void testFailure(Failure failure) {
        settle(failure.getDescription(), "failed", failure.getException());
    }

    @Override
    public void testAssumptionFailure(Failure failure) {
        settle(failure.getDescription(), "skipped", null);
    }

    @Override
    public void testFinished(Description test) {
        settle(test, "passed", null);
    }

    private void settle(Description test, String outcome, Throwable cause) {
        if (settled.add(test)) {
            results.add(test.getClassName(), test.getMethodName(), outcome, cause);
        }
    }
}
