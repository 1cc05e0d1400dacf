package cieval;

import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;

/** An input, which can be built in any world and written as a Java expression. */
interface Value {
    Class<?> type();

    Object build(Project.World world) throws Throwable;

    String write(Source source);

    default boolean hasNull() {
        return false;
    }

    record Literal(Class<?> type, Object value) implements Value {
        public Object build(Project.World world) {
            return value;
        }

        public String write(Source source) {
            return value == null ? "(" + source.name(type) + ") null" : Source.literal(value).orElseThrow();
        }

        public boolean hasNull() {
            return value == null;
        }
    }

    /** A static field, such as a member of an enum. */
    record Constant(Field field) implements Value {
        public Class<?> type() {
            return field.getType();
        }

        public Object build(Project.World world) throws Throwable {
            Field twin = world.twin(field.getDeclaringClass()).getField(field.getName());
            twin.trySetAccessible();
            return twin.get(null);
        }

        public String write(Source source) {
            return source.name(field.getDeclaringClass()) + "." + field.getName();
        }
    }

    /** An array, an ArrayList, a LinkedHashSet, or a Map of one key and its value. */
    record Several(Class<?> type, List<Value> items) implements Value {
        public Object build(Project.World world) throws Throwable {
            Object[] built = buildAll(items, world);
            if (type == Map.class) {
                return Collections.singletonMap(built[0], built[1]);
            }
            if (!type.isArray()) {
                Collection<Object> list = Arrays.asList(built);
                return type == ArrayList.class ? new ArrayList<>(list) : new LinkedHashSet<>(list);
            }
            Object array = Array.newInstance(world.twin(type.getComponentType()), built.length);
            for (int index = 0; index < built.length; index++) {
                Array.set(array, index, built[index]);
            }
            return array;
        }

        public String write(Source source) {
            String listed = String.join(", ", writeAll(items, source));
            if (type == Map.class) {
                return source.name(Collections.class) + ".singletonMap(" + listed + ")";
            }
            if (type.isArray()) {
                return "new " + source.name(type) + " {" + listed + "}";
            }
            String contents = items.isEmpty() ? "" : source.name(Arrays.class) + ".asList(" + listed + ")";
            return "new " + source.name(type) + "<>(" + contents + ")";
        }

        public boolean hasNull() {
            return items.stream().anyMatch(Value::hasNull);
        }
    }

    /** A call. As an input it is one to a constructor or a static method. */
    record Call(Executable member, List<Value> arguments) implements Value {
        public Class<?> type() {
            return member instanceof Method method ? method.getReturnType() : member.getDeclaringClass();
        }

        public Object build(Project.World world) throws Throwable {
            return invoke(world, null, buildAll(arguments, world));
        }

        public String write(Source source) {
            return write(source, null, writeAll(arguments, source));
        }

        public boolean hasNull() {
            return arguments.stream().anyMatch(Value::hasNull);
        }

        Object invoke(Project.World world, Object receiver, Object[] built) throws ReflectiveOperationException {
            Executable twin = world.twin(member);
            return twin instanceof Method method ? method.invoke(receiver, built)
                                                 : ((Constructor<?>) twin).newInstance(built);
        }

        String write(Source source, String receiver, List<String> written) {
            List<String> exact = new ArrayList<>();
            for (int index = 0; index < written.size(); index++) {
                Class<?> wanted = member.getParameterTypes()[index];
                boolean mayMislead = wanted != arguments.get(index).type() && Members.isOverloaded(member);
                exact.add(
                        mayMislead ? "(" + source.name(wanted) + ") (" + written.get(index) + ")" : written.get(index));
            }
            String owner = receiver == null ? source.name(member.getDeclaringClass()) : receiver;
            String callee = member instanceof Method ? owner + "." + member.getName() : "new " + owner;
            return callee + "(" + String.join(", ", exact) + ")";
        }
    }

    /** What a method of another object returns, as a builder's {@code build()} does. */
    record Returned(Value receiver, Call call) implements Value {
        public Class<?> type() {
            return call.type();
        }

        public Object build(Project.World world) throws Throwable {
            return call.invoke(world, receiver.build(world), buildAll(call.arguments(), world));
        }

        public String write(Source source) {
            List<String> written = writeAll(call.arguments(), source);
            return call.write(source, receiver.write(source), written);
        }

        public boolean hasNull() {
            return receiver.hasNull() || call.hasNull();
        }
    }

    static List<String> writeAll(List<Value> values, Source source) {
        return values.stream().map(value -> value.write(source)).toList();
    }

    static Object[] buildAll(List<Value> values, Project.World world) throws Throwable {
        Object[] built = new Object[values.size()];
        for (int index = 0; index < built.length; index++) {
            built[index] = values.get(index).build(world);
        }
        return built;
    }
}
