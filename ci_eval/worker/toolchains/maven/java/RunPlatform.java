import java.util.Locale;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Runs classes on the JUnit Platform. The arguments are the classes' names. */
public class RunPlatform implements TestExecutionListener {
    private final Results results = new Results();

    public static void main(String[] arguments) throws Exception {
        LauncherDiscoveryRequestBuilder request = LauncherDiscoveryRequestBuilder.request();
        for (String name : arguments) {
            request.selectors(DiscoverySelectors.selectClass(name));
        }
        RunPlatform listener = new RunPlatform();
        LauncherFactory.create().execute(request.build(), listener);
        listener.results.finish();
    }

    @Override
    public void executionFinished(TestIdentifier test, TestExecutionResult result) {
        Object source = test.getSource().orElse(null);
        if (test.isTest() && source instanceof MethodSource) {
            String status = result.getStatus().name().toLowerCase(Locale.ROOT).replace("successful", "passed");
            String className = ((MethodSource) source).getClassName();
            results.add(className, test.getLegacyReportingName(), status, result.getThrowable().orElse(null));
        }
    }
}
