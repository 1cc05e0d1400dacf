package cieval;

import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** What rewritten classes call. It is the only class of ours that a project can see. */
public final class Hooks {
    static final Map<String, boolean[]> PROBES = new ConcurrentHashMap<>();
    static final Set<String> ENTERED = ConcurrentHashMap.newKeySet();
    static volatile boolean halted, hadEffect;
    static long fuel = Long.MAX_VALUE;

    /** An Error, so that ordinary handlers let it through. */
    static final class Stopped extends Error {
        Stopped(String why) {
            super(why, null, false, false);
        }
    }

    private Hooks() {}

    /** Called on entering a method and before each jump backwards, so an endless loop always ends at the same point. */
    public static void tick() {
        if (--fuel < 0 || halted) {
            throw new Stopped("it does not end");
        }
    }

    public static void enter(String method) {
        ENTERED.add(method);
    }

    public static void effect() {
        hadEffect = true;
    }

    public static void exit(int status) {
        throw new Stopped("it calls System.exit");
    }

    public static void exit(Runtime runtime, int status) {
        exit(status);
    }

    public static boolean[] probes(String className, int count) {
        return PROBES.computeIfAbsent(className, name -> new boolean[count]);
    }
}
