package cieval;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.pitest.classinfo.ClassByteArraySource;
import org.pitest.classinfo.ClassName;
import org.pitest.classpath.ClassPathByteArraySource;
import org.pitest.classpath.CodeSource;
import org.pitest.mutationtest.EngineArguments;
import org.pitest.mutationtest.MutationConfig;
import org.pitest.mutationtest.build.MutationInterceptor;
import org.pitest.mutationtest.build.MutationSource;
import org.pitest.mutationtest.build.TestPrioritiser;
import org.pitest.mutationtest.config.PluginServices;
import org.pitest.mutationtest.config.ReportOptions;
import org.pitest.mutationtest.config.SettingsFactory;
import org.pitest.mutationtest.engine.Mutater;
import org.pitest.mutationtest.engine.MutationDetails;

/** PIT's default mutants, after its default filters, so that the total is the one in PIT's own report. */
final class Mutants {
    final List<MutationDetails> all = new ArrayList<>();
    private final Project project;
    private final List<Map<String, byte[]>> made = new ArrayList<>();

    Mutants(Project project, String codeFolder, List<String> classNames) {
        this.project = project;
        ReportOptions options = new ReportOptions();
        options.setClassPathElements(project.classpath);
        options.setCodePaths(List.of(codeFolder));
        options.setTargetClasses(classNames);
        options.setDetectInlinedCode(true);
        SettingsFactory settings = new SettingsFactory(options, PluginServices.makeForContextLoader());
        MutationConfig config =
                new MutationConfig(settings.createEngine().createEngine(EngineArguments.arguments()), null);

        ClassByteArraySource own = new ClassPathByteArraySource(options.getClassPath());
        ClassByteArraySource platform = org.pitest.classpath.ClassloaderByteArraySource.fromContext();
        ClassByteArraySource bytes = name -> own.getBytes(name).or(() -> platform.getBytes(name));
        CodeSource code = settings.createCodeSource(options.getMutationClassPaths());
        TestPrioritiser noTests = mutation -> List.of();
        MutationInterceptor filters = settings.getInterceptor().createInterceptor(options, null, bytes, noTests, code);
        filters.initialise(code);
        MutationSource source = new MutationSource(config, noTests, bytes, filters);
        classNames.forEach(name -> all.addAll(source.createMutations(ClassName.fromString(name))));
        Mutater mutater = config.createMutator(bytes);
        for (MutationDetails details : all) {
            byte[] mutated = mutater.getMutation(details.getId()).getBytes();
            made.add(Map.of(details.getClassName().asJavaName(), Guard.bounded(mutated)));
        }
    }

    Project.World world(int index) {
        return project.world(made.get(index));
    }
}
