package cieval;

import java.io.File;
import java.net.URI;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import javax.tools.Diagnostic;
import javax.tools.DiagnosticCollector;
import javax.tools.JavaCompiler;
import javax.tools.JavaFileManager;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.ToolProvider;

/** Compiles tests in this JVM. Each is a class of its own, so one that does not compile costs no other. */
final class Javac {
    private final JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
    private final JavaFileManager files = compiler.getStandardFileManager(null, Locale.ROOT, null);
    private final List<String> options;

    Javac(Project project) {
        // The project's own JUnit comes first: what is kept has to compile in its build.
        List<String> classpath = new ArrayList<>(project.classpath);
        for (String entry : System.getProperty("java.class.path").split(File.pathSeparator)) {
            if (!project.writesJUnit4 && new File(entry).getName().matches("(junit|opentest4j|apiguardian).*")) {
                classpath.add(entry);
            }
        }
        options = List.of("-proc:none", "-nowarn", "-implicit:none", "-Xmaxerrs", "10000", "-XDstringConcat=inline",
                "-d", project.compiledTests.toString(), "-cp", String.join(File.pathSeparator, classpath));
    }

    /** Returns the first error of each class that was not compiled. */
    Map<String, String> compile(Map<String, String> sources) {
        Map<String, String> errors = new HashMap<>();
        Map<String, String> left = new TreeMap<>(sources);
        while (!left.isEmpty()) {
            DiagnosticCollector<JavaFileObject> found = new DiagnosticCollector<>();
            List<Unit> units = left.entrySet().stream().map(each -> new Unit(each.getKey(), each.getValue())).toList();
            if (compiler.getTask(null, files, found, options, null, units).call()) {
                break;
            }
            for (Diagnostic<? extends JavaFileObject> problem : found.getDiagnostics()) {
                if (problem.getKind() == Diagnostic.Kind.ERROR && problem.getSource() instanceof Unit unit) {
                    errors.putIfAbsent(unit.className, problem.getMessage(Locale.ROOT));
                }
            }
            if (!left.keySet().removeAll(errors.keySet())) {
                throw new IllegalStateException("javac failed: " + found.getDiagnostics());
            }
        }
        return errors;
    }

    private static final class Unit extends SimpleJavaFileObject {
        final String className, text;

        Unit(String className, String text) {
            super(URI.create("string:///" + className.substring(className.lastIndexOf('.') + 1) + ".java"),
                    Kind.SOURCE);
            this.className = className;
            this.text = text;
        }

        @Override
        public CharSequence getCharContent(boolean ignoreErrors) {
            return text;
        }
    }
}
