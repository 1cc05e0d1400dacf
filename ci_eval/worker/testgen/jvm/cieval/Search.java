package cieval;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Executable;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.function.BooleanSupplier;
import java.util.function.LongSupplier;

/** The generator that needs no model. It keeps the scenarios that reach new code, or tell a surviving mutant apart. */
final class Search {
    /** As the host sends it. {@code probes} are those that prove something which the pool lacks. */
    static final class Request {
        String kind, inputs, clock;
        long seed;
        int size, effort, firstLine, lastLine;
        int[] parents, probes, mutants;
        Double seconds;
        List<String> documented;
    }

    private record Found(Recording recording, Coverage.Reach reach) {}

    private static final int PER_PATH = 6, TRIES_PER_MUTANT = 20, MAX_SHRINKS = 200;

    private final Subject subject;
    private final Project.World world;
    private final Members members;
    private final List<Scenario> written = new ArrayList<>();
    private final Map<Executable, Map<BitSet, Scenario>> corpus = new HashMap<>();
    private final Set<String> crashes = new HashSet<>();
    private final List<String> remembered = new ArrayList<>();
    private int executions;

    Search(Subject subject) throws IOException {
        this.subject = subject;
        world = subject.measuredWorld();
        members = new Members(subject, world);
    }

    Map<String, Object> generate(Request request) {
        executions = 0;
        LongSupplier clock = request.clock.equals("cpu") ? ManagementFactory.getThreadMXBean()::getCurrentThreadCpuTime
                                                         : System::nanoTime;
        long deadline = clock.getAsLong() + (long) (1e9 * (request.seconds == null ? 1e6 : request.seconds));
        BooleanSupplier isLate = () -> request.seconds != null && clock.getAsLong() > deadline;
        Random random = new Random(request.seed);
        List<Subject.Body> near = members.leadingTo(request.firstLine, request.lastLine);
        List<Executable> entries = members.entriesOf(near);
        Inputs inputs = new Inputs(members, new Scalars(random, request, near, subject, remembered), random);
        if (request.kind.equals("property")) {
            Laws laws = new Laws(subject, world, members, inputs);
            return Map.of("tests", laws.find(entries, request.effort, request.size), "executions", laws.executions);
        }

        List<Found> candidates = new ArrayList<>();
        List<Recording> chosen = new ArrayList<>();
        Map<BitSet, Integer> seen = new HashMap<>();
        Set<List<String>> texts = new HashSet<>();
        for (int tried = 0; tried < request.effort && !members.entries.isEmpty() && !isLate.getAsBoolean(); tried++) {
            Scenario scenario = next(request, entries.isEmpty() ? members.entries : entries, inputs, random);
            subject.coverage.take();
            Recording recording = record(scenario, world);
            Coverage.Reach reach = subject.coverage.take();
            BitSet hit = reach.probes();
            if (!recording.isWorthKeeping() || !texts.add(recording.source.statements)) {
                continue;
            }
            if (recording.result instanceof String text) {
                inputs.scalars.remember(text);
            }
            if (recording.crash == null) {
                corpus.computeIfAbsent(scenario.last().member(), key -> new LinkedHashMap<>())
                        .putIfAbsent(hit, scenario);
                if (seen.merge(hit, 1, Integer::sum) <= PER_PATH + request.effort / 20) {
                    candidates.add(new Found(recording, reach));
                }
            } else if (crashes.add(recording.crash)) {
                chosen.add(shrink(recording));
            }
        }
        candidates.sort(Comparator.comparingInt(found -> String.join("", found.recording.source.statements).length()));
        choose(request, candidates, chosen, random, isLate);
        return Map.of(
                "tests", chosen.stream().limit(request.size).map(this::describe).toList(), "executions", executions);
    }

    private Scenario next(Request request, List<Executable> entries, Inputs inputs, Random random) {
        List<Scenario> parents = java.util.Arrays.stream(request.parents)
                                         .filter(id -> id < written.size())
                                         .mapToObj(written::get)
                                         .toList();
        if (!parents.isEmpty()) {
            Scenario child = parents.size() > 1 ? parents.get(0).crossed(parents.get(1), random) : parents.get(0);
            for (int twists = random.nextInt(3) + (parents.size() > 1 ? 0 : 1); twists > 0; twists--) {
                child = child.varied(inputs, random);
            }
            return child;
        }
        // Entries are in order of their distance from the focus.
        Executable entry = entries.get(random.nextBoolean() ? 0 : random.nextInt(entries.size()));
        if (request.kind.equals("fuzz") && corpus.containsKey(entry) && random.nextInt(4) > 0) {
            return inputs.scalars.pick(List.copyOf(corpus.get(entry).values())).varied(inputs, random);
        }
        if (Members.isStatic(entry)) {
            return new Scenario(null, List.of(inputs.call(entry, 0)));
        }
        Value receiver = inputs.made(entry.getDeclaringClass(), 0);
        List<Executable> others =
                members.entries.stream()
                        .filter(other
                                -> !Members.isStatic(other) && other.getDeclaringClass() == entry.getDeclaringClass())
                        .filter(other
                                -> other.getParameterCount() > 0 || ((Method) other).getReturnType() == void.class)
                        .toList();
        List<Value.Call> calls = new ArrayList<>();
        for (int count = others.isEmpty() || random.nextBoolean() ? 0 : random.nextInt(4); count > 0; count--) {
            calls.add(inputs.call(inputs.scalars.pick(others), 0));
        }
        Value.Call last = inputs.call(entry, 0);
        boolean takesItsLike =
                entry.getParameterCount() == 1 && entry.getParameterTypes()[0].isAssignableFrom(receiver.type());
        if (takesItsLike && entry.getGenericParameterTypes()[0] instanceof Class && random.nextBoolean()) {
            last = new Value.Call(entry, List.of(random.nextBoolean() ? receiver : inputs.vary(receiver)));
        }
        calls.add(last);
        return new Scenario(receiver, calls);
    }

    /** Candidates come shortest first, so that of two that do the same the plainer is kept. */
    private void choose(
            Request request, List<Found> candidates, List<Recording> chosen, Random random, BooleanSupplier isLate) {
        BitSet missing = new BitSet();
        java.util.Arrays.stream(request.probes).forEach(missing::set);
        List<Found> kept = new ArrayList<>();
        for (Found found : candidates) {
            if (found.reach.probes().intersects(missing) && kept.size() < request.size && isSteady(found)) {
                missing.andNot(found.reach.probes());
                kept.add(found);
            }
        }
        // The focus's mutants come first. The others get what is left of the effort.
        int enough = executions + request.effort;
        for (int mutant : request.mutants) {
            int line = subject.mutants.all.get(mutant).getLineNumber();
            boolean isBeyond = executions > enough && (line < request.firstLine || line > request.lastLine);
            if (kept.size() >= request.size || isBeyond || isLate.getAsBoolean()) {
                break;
            }
            List<Found> reaching =
                    new ArrayList<>(candidates.stream().filter(found -> reaches(found, mutant)).toList());
            while (reaching.size() > TRIES_PER_MUTANT + request.effort / 10) {
                reaching.remove(random.nextInt(reaching.size()));
            }
            reaching.sort(Comparator.comparing(found -> !kept.contains(found)));
            Project.World mutated = reaching.isEmpty() ? null : subject.mutants.world(mutant);
            for (Found found : reaching) {
                if (!record(found.recording.scenario, mutated).isSameAs(found.recording) && isSteady(found)) {
                    if (!kept.contains(found)) {
                        kept.add(found);
                    }
                    break;
                }
            }
        }
        kept.forEach(found -> chosen.add(found.recording));
    }

    private boolean reaches(Found found, int mutant) {
        return subject.mayReach(found.reach, found.recording.thrown != null, mutant);
    }

    private boolean isSteady(Found found) {
        return record(found.recording.scenario, world).isSameAs(found.recording);
    }

    private Recording shrink(Recording failing) {
        for (int round = 0; round < MAX_SHRINKS; round++) {
            String crash = failing.crash;
            var smaller = failing.scenario.simpler()
                                  .stream()
                                  .map(scenario -> record(scenario, world))
                                  .filter(recording -> recording.isComplete && crash.equals(recording.crash))
                                  .findFirst();
            if (smaller.isEmpty()) {
                break;
            }
            failing = smaller.get();
        }
        return failing;
    }

    private Recording record(Scenario scenario, Project.World where) {
        executions++;
        return new Recording(subject, scenario, where);
    }

    private Map<String, Object> describe(Recording recording) {
        written.add(recording.scenario);
        Executable member = recording.scenario.last().member();
        String callee =
                member instanceof Method ? member.getName() : "new" + member.getDeclaringClass().getSimpleName();
        String outcome = recording.thrown == null
                ? ""
                : (recording.crash == null ? "Throws" : "DoesNotThrow") + recording.thrown.getClass().getSimpleName();
        return Map.of("id", written.size() - 1, "callee", callee, "outcome", outcome, "statements",
                recording.source.statements, "imports", recording.source.imports.values());
    }
}
