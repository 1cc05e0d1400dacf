package cieval;

import java.io.IOException;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.LineNumberNode;
import org.objectweb.asm.tree.MethodNode;

/** The class under test with its nested classes: what is worked out once, and serves every session on it. */
final class Subject {
    record Body(String owner, MethodNode code, TreeSet<Integer> lines) {}

    final Project project;
    final String name, source;
    final List<String> classNames = new ArrayList<>();
    final List<Body> bodies = new ArrayList<>();
    final Coverage coverage;
    final Mutants mutants;
    private final List<BitSet> probesNearMutant = new ArrayList<>();
    private final BitSet probesNearHandler = new BitSet();

    Subject(Project project, String name, String source) throws IOException {
        this.project = project;
        this.name = name;
        this.source = source;
        classNames.add(name);
        classNames.addAll(project.classesBeside(name, name.substring(name.lastIndexOf('.') + 1) + "$"));
        for (String className : classNames) {
            ClassNode node = new ClassNode();
            new ClassReader(project.bytes(className).orElseThrow()).accept(node, 0);
            node.methods.forEach(method -> bodies.add(new Body(className, method, linesOf(method))));
        }
        coverage = new Coverage(project, classNames);
        java.nio.file.Path folder = project.file(name).orElseThrow();
        for (int depth = name.split("\\.").length; depth > 0; depth--) {
            folder = folder.getParent();
        }
        mutants = new Mutants(project, folder.toString(), classNames);
        mutants.all.forEach(mutant -> probesNearMutant.add(probesOn(mutant.getLineNumber())));
        bodies.stream()
                .filter(body -> !body.code().tryCatchBlocks.isEmpty())
                .forEach(body -> body.lines().forEach(line -> probesNearHandler.or(probesOn(line))));
    }

    String packageName() {
        return name.substring(0, Math.max(0, name.lastIndexOf('.')));
    }

    Project.World measuredWorld() {
        return project.world(coverage.instrumented);
    }

    /** JaCoCo does not see the last lines before an exception, so after one, any method that was entered counts. */
    boolean mayReach(Coverage.Reach reach, boolean threw, int mutant) {
        BitSet near = probesNearMutant.get(mutant);
        if (near.intersects(reach.probes())) {
            return true;
        }
        var place = mutants.all.get(mutant).getId().getLocation();
        return (threw || near.isEmpty() || probesNearHandler.intersects(reach.probes()))
                && reach.methods().contains(place.getMethodName() + place.getMethodDesc());
    }

    Map<String, Object> describe() {
        List<Object> described = new ArrayList<>();
        mutants.all.forEach(mutant -> described.add(List.of(mutant.getLineNumber(), mutant.getDescription())));
        return Map.of("lines", coverage.lines, "branches", coverage.branchesByLine, "mutants", described, "probes",
                coverage.probes.stream().map(probe -> List.of(probe.lines(), probe.branches())).toList(), "junit4",
                project.writesJUnit4);
    }

    private BitSet probesOn(int line) {
        BitSet found = new BitSet();
        for (int index = 0; index < coverage.probes.size(); index++) {
            found.set(index, coverage.probes.get(index).lines().contains(line));
        }
        return found;
    }

    private static TreeSet<Integer> linesOf(MethodNode method) {
        TreeSet<Integer> lines = new TreeSet<>();
        for (AbstractInsnNode instruction : method.instructions) {
            if (instruction instanceof LineNumberNode number) {
                lines.add(number.line);
            }
        }
        return lines;
    }
}
