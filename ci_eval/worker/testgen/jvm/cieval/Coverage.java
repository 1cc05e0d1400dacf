package cieval;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import org.jacoco.core.analysis.Analyzer;
import org.jacoco.core.analysis.IClassCoverage;
import org.jacoco.core.data.ExecutionData;
import org.jacoco.core.data.ExecutionDataStore;
import org.jacoco.core.instr.Instrumenter;
import org.objectweb.asm.Opcodes;

/**
 * JaCoCo's lines and branches, as a table of what each of its probes proves.
 *
 * <p>JaCoCo says how many branches of a line ran, never which, so the results of two tests could not be joined. A probe
 * proves a chain of branches and chains share only their beginnings, so counts for single probes and for pairs are
 * enough to number each branch.
 */
final class Coverage {
    record Reach(BitSet probes, Set<String> methods) {}

    record Probe(Set<Integer> lines, List<List<Integer>> branches) {}

    final Map<String, byte[]> instrumented = new HashMap<>();
    final List<Probe> probes = new ArrayList<>();
    final Set<Integer> lines = new TreeSet<>();
    final Map<Integer, Integer> branchesByLine = new TreeMap<>();
    private final List<Measured> classes = new ArrayList<>();

    Coverage(Project project, List<String> classNames) throws IOException {
        for (String name : classNames) {
            Measured measured = new Measured(name, project.bytes(name).orElseThrow());
            instrumented.put(name, Guard.bounded(measured.instrument(), true));
            if (measured.count > 0) {
                classes.add(measured);
                tabulate(measured);
            }
        }
    }

    /** What ran since the last call. */
    Reach take() {
        BitSet hit = new BitSet();
        int offset = 0;
        for (Measured measured : classes) {
            boolean[] flags = Hooks.probes(measured.name, measured.count);
            for (int index = 0; index < flags.length; index++) {
                hit.set(offset + index, flags[index]);
            }
            Arrays.fill(flags, false);
            offset += flags.length;
        }
        Set<String> methods = Set.copyOf(Hooks.ENTERED);
        Hooks.ENTERED.clear();
        return new Reach(hit, methods);
    }

    private void tabulate(Measured measured) throws IOException {
        IClassCoverage nothing = measured.analyse(List.of());
        List<IClassCoverage> alone = new ArrayList<>();
        int offset = probes.size();
        for (int probe = 0; probe < measured.count; probe++) {
            alone.add(nothing == null ? null : measured.analyse(List.of(probe)));
            probes.add(new Probe(new TreeSet<>(), new ArrayList<>()));
        }
        for (int line = nothing == null ? -1 : nothing.getFirstLine(); line > 0 && line <= nothing.getLastLine();
                line++) {
            if (nothing.getLine(line).getInstructionCounter().getTotalCount() == 0) {
                continue;
            }
            lines.add(line);
            int next = branchesByLine.getOrDefault(line, 0), known = 0;
            branchesByLine.merge(line, nothing.getLine(line).getBranchCounter().getTotalCount(), Integer::sum);
            TreeMap<Integer, List<Integer>> chains = new TreeMap<>();
            for (int probe = 0; probe < measured.count; probe++) {
                if (alone.get(probe).getLine(line).getInstructionCounter().getCoveredCount() > 0) {
                    probes.get(offset + probe).lines.add(line);
                }
                int length = taken(alone.get(probe), line);
                if (length == 0) {
                    continue;
                }
                List<Integer> all = new ArrayList<>(chains.keySet());
                all.add(probe);
                int fresh = (chains.isEmpty() ? length : taken(measured.analyse(all), line)) - known;
                List<Integer> chain = beginning(measured, line, probe, length, length - fresh, chains);
                for (int added = 0; added < fresh; added++) {
                    chain.add(next + known++);
                }
                chains.put(probe, chain);
                for (int branch : chain) {
                    probes.get(offset + probe).branches.add(List.of(line, branch));
                }
            }
        }
    }

    /** The branches that a probe has in common with earlier ones, of which there are {@code shared}. */
    private static List<Integer> beginning(Measured measured, int line, int probe, int length, int shared,
            TreeMap<Integer, List<Integer>> chains) throws IOException {
        List<Integer> best = List.of();
        for (var earlier : chains.descendingMap().entrySet()) {
            if (best.size() >= shared) {
                break;
            }
            List<Integer> chain = earlier.getValue();
            int common = length + chain.size() - taken(measured.analyse(List.of(probe, earlier.getKey())), line);
            if (common > best.size()) {
                best = chain.subList(0, Math.min(common, chain.size()));
            }
        }
        return new ArrayList<>(best);
    }

    private static int taken(IClassCoverage coverage, int line) {
        return coverage.getLine(line).getBranchCounter().getCoveredCount();
    }

    private static final class Measured {
        final String name;
        final byte[] bytes;
        long id;
        int count;

        Measured(String name, byte[] bytes) {
            this.name = name;
            this.bytes = bytes;
        }

        byte[] instrument() throws IOException {
            return new Instrumenter((classId, className, probeCount, method) -> {
                id = classId;
                count = probeCount;
                method.visitLdcInsn(name);
                method.visitLdcInsn(probeCount);
                method.visitMethodInsn(
                        Opcodes.INVOKESTATIC, "cieval/Hooks", "probes", "(Ljava/lang/String;I)[Z", false);
                return 2;
            }).instrument(bytes, name);
        }

        /** Null for a class that the compiler made, which JaCoCo leaves out. */
        IClassCoverage analyse(Collection<Integer> hit) throws IOException {
            boolean[] flags = new boolean[count];
            hit.forEach(probe -> flags[probe] = true);
            ExecutionDataStore store = new ExecutionDataStore();
            store.put(new ExecutionData(id, name.replace('.', '/'), flags));
            IClassCoverage[] found = new IClassCoverage[1];
            new Analyzer(store, coverage -> found[0] = coverage).analyzeClass(bytes, name);
            return found[0];
        }
    }
}
