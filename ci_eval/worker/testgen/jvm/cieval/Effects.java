package cieval;

import java.util.regex.Pattern;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Handle;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;

/** Has a method note each call to the JDK that may read or change the machine, or read the clock. */
final class Effects extends MethodVisitor {
    private static final Pattern JDK = Pattern.compile("(javax?|jdk|sun|com/sun)/.*");
    // Each is matched against a class, a dot, a method and its descriptor.
    private static final Pattern HARMLESS = Pattern.compile(String.join("|",
            ".*(Exception|Error)\\..*",
            "java/lang/(?!System\\.|Runtime\\.|Process).*",
            "java/lang/System\\.(arraycopy|identityHashCode|lineSeparator|getProperty|nanoTime|getLogger)\\(.*",
            "java/util/(?!prefs/|logging/\\w+Handler|zip/ZipFile|jar/JarFile).*",
            "java/io/(?!File|RandomAccessFile|Console).*",
            "java/io/File\\.(<init>|getName|getPath|getParent|getParentFile|toPath|toString)\\(.*",
            "java/nio/(\\w+|charset/\\w+|file/Paths?)\\..*",
            "java/net/(URI|URLEncoder|URLDecoder|IDN)\\..*",
            "java/(math|text|time|security|beans)/.*",
            "java/sql/(Date|Time|Timestamp)\\..*",
            "javax/(crypto|xml|annotation|validation|inject)/.*"));
    // Among those, what is given a file or a file's name, and what reads the clock.
    private static final Pattern ON_FILE = Pattern.compile(String.join("|",
            "(?!java/io/File\\.|java/nio/file/Paths?\\.).*\\(.*Ljava/(io/File|nio/file/Path);.*\\).*",
            ".*/(Print\\w+|Formatter|StreamResult)\\.<init>\\(Ljava/lang/String;.*"));
    private static final Pattern CLOCK = Pattern.compile(String.join("|",
            "java/time/\\w+\\.(now\\((Ljava/time/ZoneId;)?\\)|system).*",
            "java/util/(Date|GregorianCalendar)\\.<init>\\(\\)V|java/util/\\w*Calendar\\.getInstance.*"));
    // Libraries use these and the clock for logs, caches and speed. They change nothing, and reruns show a result
    // that depends on them.
    private static final Pattern HARMLESS_IN_LIBRARY = Pattern.compile(String.join("|",
            "java/lang/System\\.(currentTimeMillis|getenv|getProperties|getSecurityManager)\\(.*",
            "java/lang/Runtime\\.(getRuntime|availableProcessors|version)\\(.*",
            "sun/misc/Unsafe\\..*"));

    private final boolean isLibrary;

    Effects(MethodVisitor next, boolean isLibrary) {
        super(Opcodes.ASM9, next);
        this.isLibrary = isLibrary;
    }

    static byte[] notedInLibrary(byte[] bytes) {
        ClassWriter writer = new ClassWriter(0);
        new ClassReader(bytes).accept(new ClassVisitor(Opcodes.ASM9, writer) {
            @Override
            public MethodVisitor visitMethod(int access, String name, String type, String generic, String[] thrown) {
                return new Effects(super.visitMethod(access, name, type, generic, thrown), true);
            }
        }, 0);
        return writer.toByteArray();
    }

    @Override
    public void visitMethodInsn(int opcode, String owner, String name, String type, boolean isInterface) {
        note(owner, name, type);
        super.visitMethodInsn(opcode, owner, name, type, isInterface);
    }

    @Override
    public void visitInvokeDynamicInsn(String name, String type, Handle bootstrap, Object... arguments) {
        for (Object argument : arguments) {
            if (argument instanceof Handle method) { // a reference, such as File::delete
                note(method.getOwner(), method.getName(), method.getDesc());
            }
        }
        super.visitInvokeDynamicInsn(name, type, bootstrap, arguments);
    }

    private void note(String owner, String name, String type) {
        if (JDK.matcher(owner).matches() && !isHarmless(owner + "." + name + type)) {
            super.visitMethodInsn(Opcodes.INVOKESTATIC, Guard.HOOKS, "effect", "()V", false);
        }
    }

    private boolean isHarmless(String method) {
        if (!HARMLESS.matcher(method).matches()) {
            return isLibrary && HARMLESS_IN_LIBRARY.matcher(method).matches();
        }
        return !ON_FILE.matcher(method).matches() && (isLibrary || !CLOCK.matcher(method).matches());
    }
}
