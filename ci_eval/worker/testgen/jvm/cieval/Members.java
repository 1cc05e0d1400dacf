package cieval;

import java.io.IOException;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;

/** What a test can call and read, found by reflection. Every list is sorted, as reflection promises no order. */
final class Members {
    private static final Comparator<Object> BY_TEXT = Comparator.comparing(Object::toString);
    private static final Map<Executable, Boolean> OVERLOADED = new java.util.WeakHashMap<>();

    private final Subject subject;
    private final List<Class<?>> nearby = new ArrayList<>();
    private final Map<Class<?>, List<Member>> makers = new HashMap<>();
    final List<Executable> entries = new ArrayList<>();

    Members(Subject subject, Project.World world) throws IOException {
        this.subject = subject;
        for (String name : subject.project.classesBeside(subject.name, "")) {
            try {
                Class<?> type = world.loadClass(name);
                List<Executable> callable = callable(type).toList();
                type.getFields();
                nearby.add(type);
                if (subject.classNames.contains(name)) {
                    entries.addAll(callable);
                }
            } catch (ClassNotFoundException | LinkageError needsAnOptionalLibrary) {
                // The other classes can do without it.
            }
        }
    }

    static boolean isStatic(Member member) {
        return !(member instanceof Method) || Modifier.isStatic(member.getModifiers());
    }

    static boolean isOverloaded(Executable member) {
        return OVERLOADED.computeIfAbsent(member, key -> {
            Class<?> owner = key.getDeclaringClass();
            return Arrays.stream(key instanceof Method ? owner.getMethods() : owner.getDeclaredConstructors())
                    .anyMatch(other
                            -> !other.equals(key) && !other.isSynthetic() && other.getName().equals(key.getName())
                                    && other.getParameterCount() == key.getParameterCount());
        });
    }

    /** The methods that show an object's state and, by their names, leave it alone. */
    static List<Method> observers(Class<?> type) {
        return Arrays.stream(type.getMethods())
                .filter(method -> method.getParameterCount() == 0 && !isStatic(method) && !method.isSynthetic())
                .filter(method
                        -> method.getDeclaringClass().getClassLoader() != null && method.getReturnType() != void.class)
                .filter(method
                        -> type.isRecord() && !method.getName().equals("hashCode")
                                || method.getName().matches("(get|is|has)[A-Z].*|size|length|count|toString"))
                .sorted(BY_TEXT)
                .toList();
    }

    /** Constructors, static methods and constants that give a value of the type, or else other objects' methods. */
    List<Member> makers(Class<?> type) {
        return makers.computeIfAbsent(type, key -> {
            Set<Member> found = new LinkedHashSet<>();
            Stream<Class<?>> own = type.getClassLoader() == null && !type.isEnum() ? Stream.of() : Stream.of(type);
            Stream.concat(own, nearby.stream()).filter(this::isVisible).forEach(owner -> {
                callable(owner)
                        .filter(Members::isStatic)
                        .filter(member -> type.isAssignableFrom(new Value.Call(member, List.of()).type()))
                        .filter(member -> !type.isEnum())
                        .forEach(found::add);
                Arrays.stream(owner.getFields())
                        .sorted(BY_TEXT)
                        .filter(field -> isConstant(field) && type.isAssignableFrom(field.getType()))
                        .forEach(found::add);
            });
            if (allNeedOne(found, type) && type.getClassLoader() != null) {
                nearby.stream()
                        .filter(owner -> !type.isAssignableFrom(owner))
                        .flatMap(this::callable)
                        .filter(member -> member instanceof Method method && method.getReturnType() == type)
                        .forEach(found::add);
            }
            if (allNeedOne(found, type) && type.getPackageName().equals(subject.packageName())) {
                // Its users get it under an interface's name. The tests are in its package, and can make it themselves.
                reachable(type).filter(member -> !(member instanceof Method)).forEach(found::add);
            }
            return List.copyOf(found);
        });
    }

    /** The bodies with a line in the range, and then all that call them, however indirectly. */
    List<Subject.Body> leadingTo(int firstLine, int lastLine) {
        List<Subject.Body> found = new ArrayList<>();
        subject.bodies.stream()
                .filter(body -> !body.lines().subSet(firstLine, lastLine + 1).isEmpty())
                .forEach(found::add);
        for (int index = 0; index < found.size(); index++) {
            Subject.Body callee = found.get(index);
            subject.bodies.stream()
                    .filter(body -> !found.contains(body) && calls(body, callee))
                    .toList()
                    .forEach(found::add);
        }
        return found;
    }

    List<Executable> entriesOf(List<Subject.Body> bodies) {
        return bodies.stream().flatMap(body -> entries.stream().filter(entry -> is(entry, body))).toList();
    }

    /** True of copy constructors, which cannot give the first value. */
    private static boolean allNeedOne(Set<Member> makers, Class<?> type) {
        return makers.stream().allMatch(
                maker -> maker instanceof Executable call && List.of(call.getParameterTypes()).contains(type));
    }

    private Stream<Executable> callable(Class<?> type) {
        return reachable(type).filter(Members::isOffered);
    }

    private Stream<Executable> reachable(Class<?> type) {
        boolean isConcrete = !Modifier.isAbstract(type.getModifiers())
                && (type.getEnclosingClass() == null || Modifier.isStatic(type.getModifiers()));
        Stream<Executable> constructors = isConcrete ? Arrays.stream(type.getDeclaredConstructors()) : Stream.of();
        return Stream.concat(constructors, Arrays.stream(type.getDeclaredMethods()))
                .filter(member -> isVisible(type) && !member.isSynthetic())
                .filter(member -> !Modifier.isPrivate(member.getModifiers()))
                .filter(member -> Arrays.stream(member.getParameterTypes()).allMatch(this::isVisible))
                .sorted(BY_TEXT);
    }

    /** A public class offers its public members; a class of the package offers those that the package sees. */
    private static boolean isOffered(Member member) {
        return Modifier.isPublic(member.getModifiers())
                || !Modifier.isPublic(member.getDeclaringClass().getModifiers());
    }

    private boolean isVisible(Class<?> type) {
        return Source.isVisible(type, subject.packageName());
    }

    private boolean isConstant(Field field) {
        int modifiers = field.getModifiers();
        return Modifier.isStatic(modifiers) && Modifier.isFinal(modifiers) && isVisible(field.getType());
    }

    private static boolean is(Executable entry, Subject.Body body) {
        String signature = entry instanceof Method method
                ? method.getName() + Type.getMethodDescriptor(method)
                : "<init>" + Type.getConstructorDescriptor((java.lang.reflect.Constructor<?>) entry);
        return entry.getDeclaringClass().getName().equals(body.owner())
                && signature.equals(body.code().name + body.code().desc);
    }

    private static boolean calls(Subject.Body caller, Subject.Body callee) {
        for (AbstractInsnNode instruction : caller.code().instructions) {
            if (instruction instanceof MethodInsnNode call && call.name.equals(callee.code().name)
                    && call.desc.equals(callee.code().desc)) {
                return true;
            }
        }
        return false;
    }
}
