package cieval;

import java.util.regex.Pattern;

/** Tells the JDK's methods that only compute from those that may read or change the machine, or read the clock. */
final class Effects {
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
    // Among those, what reads the clock, and what is given a file or a file's name.
    private static final Pattern EXCEPT = Pattern.compile(String.join("|",
            "java/time/\\w+\\.(now\\((Ljava/time/ZoneId;)?\\)|system).*",
            "java/util/(Date|GregorianCalendar)\\.<init>\\(\\)V|java/util/\\w*Calendar\\.getInstance.*",
            "(?!java/io/File\\.|java/nio/file/Paths?\\.).*\\(.*Ljava/(io/File|nio/file/Path);.*\\).*",
            ".*/(Print\\w+|Formatter|StreamResult)\\.<init>\\(Ljava/lang/String;.*"));

    private Effects() {}

    /** What a library does is not seen. */
    static boolean mayHave(String owner, String name, String descriptor) {
        String method = owner + "." + name + descriptor;
        return JDK.matcher(owner).matches()
                && (!HARMLESS.matcher(method).matches() || EXCEPT.matcher(method).matches());
    }
}
