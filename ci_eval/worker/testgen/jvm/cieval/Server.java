package cieval;

import com.google.gson.Gson;
import com.google.gson.JsonObject;
import java.io.BufferedReader;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Answers one JSON request on each line. The first names the project; {@code open} begins a session on one class. */
public final class Server {
    /** The fields of every request; each uses a few. */
    private static final class Request {
        String op, name, source, folder;
        List<String> classpath, tests, throwing, classes;
        Map<String, String> sources;
        List<Integer> mutants;
        boolean every;
        long seed;
        Search.Request search;
    }

    private final Map<String, Subject> subjects = new HashMap<>();
    private Project project;
    private Javac javac;
    private Subject subject;
    private Search search;
    private Trials trials;

    public static void main(String[] arguments) throws Exception {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        PrintStream out = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        System.setIn(InputStream.nullInputStream());
        System.setOut(new PrintStream(OutputStream.nullOutputStream()));
        System.setErr(System.out);
        Guard.watch(Thread.currentThread());
        Gson gson = new Gson();
        Server server = new Server();
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            JsonObject reply = new JsonObject();
            try {
                reply.add("value", gson.toJsonTree(server.answer(gson.fromJson(line, Request.class))));
            } catch (Exception | LinkageError error) {
                reply.addProperty(
                        "fault", error + " at " + java.util.Arrays.stream(error.getStackTrace()).limit(4).toList());
            }
            reply.addProperty("cpu",
                    ProcessHandle.current().info().totalCpuDuration().map(used -> used.toNanos() / 1e9).orElse(0.0));
            out.println(reply);
            out.flush();
        }
        Runtime.getRuntime().halt(0); // tests may have left threads behind
    }

    private Object answer(Request request) throws Exception {
        return switch (request.op) {
            case "project" -> {
                project = new Project(request.classpath, Path.of(request.folder));
                yield true;
            }
            case "open" -> open(request.name, request.source);
            case "compile" -> (javac == null ? javac = new Javac(project) : javac).compile(request.sources);
            case "discover" ->
                request.classes.stream().map(name -> JUnit.discover(project.world(Map.of()), name)).toList();
            case "generate" -> search.generate(request.search);
            case "run" ->
                request.tests.stream().map(test -> trials.run(test, request.throwing.contains(test))).toList();
            case "kills" ->
                request.mutants.stream().map(mutant -> trials.killers(mutant, request.tests, request.every)).toList();
            case "together" -> Trials.together(project, request.tests, request.seed);
            default -> throw new IllegalArgumentException(request.op);
        };
    }

    private Map<String, Object> open(String name, String source) throws Exception {
        if (project.file(name).isEmpty()) {
            return Map.of("unusable", "was not compiled by the project's build");
        }
        if (!subjects.containsKey(name)) {
            subjects.put(name, new Subject(project, name, source));
        }
        subject = subjects.get(name);
        Project.World world = subject.measuredWorld();
        Throwable thrown = Guard.run(world, 200_000_000, () -> Class.forName(name, true, world)).thrown();
        if (thrown != null) {
            return Map.of("unusable",
                    "cannot be loaded: " + Failures.describe(thrown.getCause() == null ? thrown : thrown.getCause()));
        }
        search = new Search(subject);
        trials = new Trials(subject);
        return subject.describe();
    }
}
