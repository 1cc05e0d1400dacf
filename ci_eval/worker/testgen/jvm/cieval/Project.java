package cieval;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.reflect.Executable;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;

/** A built project. Its libraries are loaded once; its own classes are loaded anew for each {@link World}. */
final class Project {
    final List<String> classpath;
    final Path compiledTests;
    /** New tests are in JUnit 4 if the project's build has that, and not JUnit 5. */
    final boolean hasJUnit4, writesJUnit4;
    private final List<Path> folders = new ArrayList<>();
    private final ClassLoader libraries;
    private final Map<String, Optional<byte[]>> bounded = new ConcurrentHashMap<>();

    Project(List<String> classpath, Path compiledTests) throws IOException {
        this.classpath = classpath;
        this.compiledTests = Files.createDirectories(compiledTests);
        folders.add(compiledTests);
        List<URL> urls = new ArrayList<>();
        for (String entry : classpath) {
            urls.add(Path.of(entry).toUri().toURL());
            if (Files.isDirectory(Path.of(entry))) {
                folders.add(Path.of(entry));
            }
        }
        libraries = new Libraries(urls);
        hasJUnit4 = libraries.getResource("org/junit/runner/JUnitCore.class") != null;
        writesJUnit4 = hasJUnit4 && libraries.getResource("org/junit/jupiter/api/Test.class") == null;
    }

    Optional<Path> file(String className) {
        String path = className.replace('.', '/') + ".class";
        return folders.stream().map(folder -> folder.resolve(path)).filter(Files::isRegularFile).findFirst();
    }

    Optional<byte[]> bytes(String className) {
        return file(className).map(path -> {
            try {
                return Files.readAllBytes(path);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        });
    }

    /** The classes of one package whose simple names start so, in order. */
    List<String> classesBeside(String className, String prefix) throws IOException {
        String packagePrefix = className.substring(0, className.lastIndexOf('.') + 1);
        try (var files = Files.list(file(className).orElseThrow().getParent())) {
            return files.map(path -> path.getFileName().toString())
                    .filter(name -> name.endsWith(".class") && name.startsWith(prefix) && !name.contains("-"))
                    .map(name -> packagePrefix + name.substring(0, name.length() - ".class".length()))
                    .sorted()
                    .toList();
        }
    }

    /** {@code replaced} must be bounded already. */
    World world(Map<String, byte[]> replaced) {
        return new World(replaced);
    }

    /** One copy of the project's classes, and so of their static state. */
    final class World extends ClassLoader {
        private final Map<String, byte[]> replaced;
        private final Map<Executable, Executable> twins = new HashMap<>();

        private World(Map<String, byte[]> replaced) {
            super(libraries);
            this.replaced = replaced;
            setDefaultAssertionStatus(true); // as under Maven
        }

        @Override
        protected synchronized Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            Class<?> loaded = findLoadedClass(name);
            if (loaded != null) {
                return loaded;
            }
            byte[] code = replaced.containsKey(name)
                    ? replaced.get(name)
                    : bounded.computeIfAbsent(name, key -> bytes(key).map(Guard::bounded)).orElse(null);
            return code == null ? libraries.loadClass(name) : defineClass(name, code, 0, code.length);
        }

        Project project() {
            return Project.this;
        }

        /** This world's copy of a class from another. */
        Class<?> twin(Class<?> type) throws ClassNotFoundException {
            return type.isPrimitive() ? type : Class.forName(type.getName(), false, this);
        }

        Executable twin(Executable member) throws ReflectiveOperationException {
            if (!twins.containsKey(member)) {
                Class<?>[] parameters = member.getParameterTypes();
                for (int index = 0; index < parameters.length; index++) {
                    parameters[index] = twin(parameters[index]);
                }
                Class<?> owner = twin(member.getDeclaringClass());
                Executable twin = member instanceof java.lang.reflect.Method
                        ? owner.getDeclaredMethod(member.getName(), parameters)
                        : owner.getDeclaredConstructor(parameters);
                twin.trySetAccessible();
                twins.put(member, twin);
            }
            return twins.get(member);
        }
    }
}
