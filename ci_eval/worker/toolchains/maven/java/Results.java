import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;

/** A line for each test: class, name, outcome and reason, parted by tabs. The file is written only at the end. */
class Results {
    // Read at once, as a test may replace the system's properties.
    private final String path = System.getProperty("cieval.results");
    private final boolean stopsEarly = Boolean.getBoolean("cieval.stopEarly");
    private final StringBuilder rows = new StringBuilder();

    synchronized void add(String className, String name, String outcome, Throwable cause) {
        String reason = cause == null ? "" : cause.getMessage() == null ? cause.getClass().getName() : cause.getMessage();
        rows.append(String.join("\t", cell(className), cell(name), outcome, cell(reason))).append('\n');
        if (stopsEarly && outcome.equals("failed")) {
            finish();
        }
    }

    /** Halts, since a thread that a test has left would keep the JVM alive. */
    synchronized void finish() {
        try {
            Files.write(Paths.get(path), (rows + "done").getBytes(StandardCharsets.UTF_8));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        Runtime.getRuntime().halt(0);
    }

    private static String cell(String text) {
        return text == null ? "" : text.substring(0, Math.min(text.length(), 1000)).replaceAll("\\s", " ");
    }
}
