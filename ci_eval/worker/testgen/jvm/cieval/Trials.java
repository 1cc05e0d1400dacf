package cieval;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import org.opentest4j.AssertionFailedError;

/** Runs compiled tests: on the class as it is, and on its mutants. */
final class Trials {
    private static final long TEST_FUEL = 50_000_000, SPARE_FUEL = 200_000, SLOWDOWN = 20;

    private record Baseline(Coverage.Reach hit, long steps, boolean mayThrow) {}

    private final Subject subject;
    private final Map<String, Baseline> passing = new HashMap<>();

    Trials(Subject subject) {
        this.subject = subject;
    }

    Map<String, Object> run(String test, boolean mayThrow) {
        subject.coverage.take();
        Guard.Outcome outcome = JUnit.run(subject.measuredWorld(), test, TEST_FUEL);
        Coverage.Reach hit = subject.coverage.take();
        Map<String, Object> result = new HashMap<>(Map.of("probes", hit.probes().stream().toArray()));
        Throwable thrown = outcome.thrown();
        if (thrown == null) {
            passing.put(test, new Baseline(hit, outcome.steps(), mayThrow));
            return result;
        }
        result.put("error", Failures.describe(thrown));
        result.put("asserted", thrown instanceof AssertionError);
        Failures.trace(subject, thrown).ifPresent(trace -> result.put("trace", trace));
        Optional<String> actual = thrown instanceof AssertionFailedError wrong && wrong.isActualDefined()
                ? Source.literal(wrong.getActual().getEphemeralValue())
                : thrown instanceof AssertionError ? JUnit4.actual(thrown).flatMap(Source::literal) : Optional.empty();
        if (actual.isPresent()) {
            result.put("actual", actual.get());
            Arrays.stream(thrown.getStackTrace())
                    .filter(frame -> frame.getClassName().equals(test))
                    .findFirst()
                    .ifPresent(frame -> result.put("line", frame.getLineNumber()));
        }
        return result;
    }

    /** The places in {@code tests} of those that fail on the mutant. */
    List<Integer> killers(int mutant, List<String> tests, boolean every) {
        List<Integer> killers = new ArrayList<>();
        Project.World world = null;
        for (int index = 0; index < tests.size() && (every || killers.isEmpty()); index++) {
            String test = tests.get(index);
            if (!passing.containsKey(test)) {
                run(test, true); // this JVM replaces one that was lost
            }
            Baseline baseline = passing.get(test);
            if (baseline == null || !subject.mayReach(baseline.hit, baseline.mayThrow, mutant)) {
                continue;
            }
            long fuel = SPARE_FUEL + SLOWDOWN * baseline.steps;
            // Tests share a world for speed, but only a failure in a fresh one is the mutant's doing.
            if (world == null || JUnit.run(world, test, fuel).thrown() != null) {
                world = subject.mutants.world(mutant);
                if (JUnit.run(world, test, fuel).thrown() != null) {
                    killers.add(index);
                }
            }
        }
        return killers;
    }

    /** Whether each passes when all share one world, in an order and with identity hashes that depend on the seed. */
    static boolean[] together(Project project, List<String> tests, long seed) {
        Random random = new Random(seed);
        for (int skipped = random.nextInt(1000); skipped >= 0; skipped--) {
            System.identityHashCode(new Object());
        }
        List<Integer> order = new ArrayList<>(java.util.stream.IntStream.range(0, tests.size()).boxed().toList());
        Collections.shuffle(order, random);
        Project.World world = project.world(Map.of());
        boolean[] passed = new boolean[tests.size()];
        order.forEach(index -> passed[index] = JUnit.run(world, tests.get(index), TEST_FUEL).thrown() == null);
        return passed;
    }
}
