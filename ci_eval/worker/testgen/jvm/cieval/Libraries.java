package cieval;

import java.io.IOException;
import java.io.InputStream;
import java.net.JarURLConnection;
import java.net.URL;
import java.net.URLClassLoader;
import java.security.CodeSource;
import java.util.List;

/** Loads a project's libraries, and has them note each call that may reach the machine. */
final class Libraries extends URLClassLoader {
    // Tests run on our JUnit, since a launcher must match its engine and most projects declare none.
    private static final List<String> SHARED =
            List.of("org.junit.jupiter.", "org.junit.platform.", "org.opentest4j.", "org.apiguardian.", "cieval.Hooks");

    Libraries(List<URL> classpath) {
        super(classpath.toArray(URL[] ::new), ClassLoader.getPlatformClassLoader());
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        boolean isShared = SHARED.stream().anyMatch(name::startsWith);
        return isShared ? Libraries.class.getClassLoader().loadClass(name) : super.loadClass(name, resolve);
    }

    /** A class keeps its jar's version and signers, so it behaves as it does under Maven. */
    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
        URL url = findResource(name.replace('.', '/') + ".class");
        try {
            if (url == null || !(url.openConnection() instanceof JarURLConnection jar)) {
                return super.findClass(name);
            }
            byte[] code;
            try (InputStream stream = jar.getInputStream()) {
                code = Effects.notedInLibrary(stream.readAllBytes());
            }
            String packageName = name.substring(0, Math.max(0, name.lastIndexOf('.')));
            if (jar.getManifest() != null && !packageName.isEmpty() && getDefinedPackage(packageName) == null) {
                definePackage(packageName, jar.getManifest(), jar.getJarFileURL());
            }
            CodeSource source = new CodeSource(jar.getJarFileURL(), jar.getJarEntry().getCodeSigners());
            return defineClass(name, code, 0, code.length, source);
        } catch (IOException error) {
            throw new ClassNotFoundException(name, error);
        }
    }
}
