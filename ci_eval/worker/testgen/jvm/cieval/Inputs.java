package cieval;

import java.lang.invoke.MethodType;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.GenericArrayType;
import java.lang.reflect.Member;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.lang.reflect.TypeVariable;
import java.lang.reflect.WildcardType;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;

/** Draws a value for a declared type, and varies one. */
final class Inputs {
    private static final int MAX_DEPTH = 3, NULL_ODDS = 25;
    // Classes of the standard library that are made from one string.
    private static final List<Class<?>> FROM_TEXT = List.of(
            StringBuilder.class, StringBuffer.class, BigDecimal.class, BigInteger.class, java.io.StringReader.class);

    final Scalars scalars;
    private final Members members;
    private final Random random;

    Inputs(Members members, Scalars scalars, Random random) {
        this.members = members;
        this.scalars = scalars;
        this.random = random;
    }

    Value.Call call(Executable member, int depth) {
        Type[] generic = member.getGenericParameterTypes();
        List<Value> arguments = new ArrayList<>();
        for (Type type : generic.length == member.getParameterCount() ? generic : member.getParameterTypes()) {
            Value value =
                    random.nextInt(NULL_ODDS) == 0 && !erase(type).isPrimitive() ? nothing(type) : draw(type, depth);
            // Equal arguments are where comparisons turn, and chance alone seldom draws them.
            List<Value> alike = arguments.stream().filter(earlier -> earlier.type() == value.type()).toList();
            Value earlier = alike.isEmpty() || random.nextInt(4) > 0 ? value : scalars.pick(alike);
            arguments.add(earlier != value && random.nextBoolean() ? vary(earlier) : earlier);
        }
        return new Value.Call(member, arguments);
    }

    Value draw(Type declared, int depth) {
        Class<?> type = erase(declared);
        Class<?> primitive = MethodType.methodType(type).unwrap().returnType();
        if (primitive.isPrimitive() && primitive != void.class) {
            return new Value.Literal(primitive, primitive(primitive, scalars.whole()));
        } else if (type == Object.class && depth < MAX_DEPTH && random.nextBoolean() && declared == type) {
            return made(members.entries.get(0).getDeclaringClass(), depth); // for equals
        } else if (type.isAssignableFrom(String.class)) {
            return new Value.Literal(String.class, scalars.text());
        } else if (type == Number.class) {
            return draw(int.class, depth);
        } else if (type.isArray()) {
            return new Value.Several(type, several(type.getComponentType(), depth));
        } else if (type.isAssignableFrom(ArrayList.class) || type.isAssignableFrom(LinkedHashSet.class)) {
            Class<?> kind = type.isAssignableFrom(ArrayList.class) ? ArrayList.class : LinkedHashSet.class;
            return new Value.Several(kind, several(argument(declared, 0), depth));
        } else if (type == Map.class) {
            return new Value.Several(
                    type, List.of(draw(argument(declared, 0), depth + 1), draw(argument(declared, 1), depth + 1)));
        }
        for (Class<?> kind : FROM_TEXT) {
            if (type.isAssignableFrom(kind)) {
                String number = kind == BigDecimal.class ? "" + scalars.real() : "" + scalars.whole();
                return fromText(kind, Number.class.isAssignableFrom(kind) ? number : scalars.text());
            }
        }
        return made(type, depth);
    }

    Value made(Class<?> type, int depth) {
        List<Member> makers = members.makers(type);
        if (makers.isEmpty() || depth >= MAX_DEPTH) {
            return nothing(type);
        }
        Member maker = scalars.pick(makers);
        if (maker instanceof Field field) {
            return new Value.Constant(field);
        }
        Value.Call call = call((Executable) maker, depth + 1);
        return Members.isStatic(maker) ? call : new Value.Returned(made(maker.getDeclaringClass(), depth + 1), call);
    }

    Value vary(Value value) {
        if (value instanceof Value.Literal literal && literal.value() instanceof String text) {
            return new Value.Literal(String.class, scalars.twist(text));
        } else if (value instanceof Value.Literal literal && literal.value() instanceof Number number
                && random.nextInt(3) > 0) {
            long near = number.longValue()
                    + scalars.pick(List.of(-1L, 1L, -2L, 2L, number.longValue(), -2 * number.longValue()));
            return new Value.Literal(literal.type(), primitive(literal.type(), near));
        } else if (value instanceof Value.Call call && !call.arguments().isEmpty() && random.nextInt(5) > 0) {
            return vary(call);
        } else if (value instanceof Value.Returned returned && random.nextInt(5) > 0) {
            return new Value.Returned(vary(returned.receiver()), vary(returned.call()));
        } else if (value instanceof Value.Several several) {
            List<Value> items = new ArrayList<>(several.items());
            if (!items.isEmpty()) {
                int index = random.nextInt(items.size());
                int change = several.type() == Map.class ? 0 : random.nextInt(4);
                if (change == 1) {
                    items.remove(index);
                } else if (change == 2) {
                    items.add(vary(items.get(index)));
                } else {
                    items.set(index, vary(items.get(index)));
                }
            }
            return new Value.Several(several.type(), items);
        }
        return draw(value.type(), 1);
    }

    Value.Call vary(Value.Call call) {
        List<Value> arguments = new ArrayList<>(call.arguments());
        if (!arguments.isEmpty()) {
            int index = random.nextInt(arguments.size());
            Value old = arguments.get(index);
            arguments.set(index,
                    old instanceof Value.Literal && old.hasNull() ? call(call.member(), 1).arguments().get(index)
                                                                  : vary(old));
        }
        return new Value.Call(call.member(), arguments);
    }

    private Object primitive(Class<?> type, long whole) {
        return switch (type.getName()) {
            case "boolean" -> random.nextBoolean();
            case "char" -> scalars.letter();
            case "byte" -> Byte.valueOf((byte) whole);
            case "short" -> Short.valueOf((short) whole);
            case "int" -> Integer.valueOf((int) whole);
            case "long" -> Long.valueOf(whole);
            case "float" -> Float.valueOf(random.nextBoolean() ? whole : (float) scalars.real());
            default -> Double.valueOf(random.nextBoolean() ? whole : scalars.real());
        };
    }

    private List<Value> several(Type item, int depth) {
        List<Value> items = new ArrayList<>();
        for (int count = depth >= MAX_DEPTH ? 0 : random.nextInt(item == byte.class ? 9 : 5); count > 0; count--) {
            items.add(draw(item, depth + 1));
        }
        return items;
    }

    private static Value fromText(Class<?> type, String text) {
        try {
            return new Value.Call(type.getConstructor(String.class), List.of(new Value.Literal(String.class, text)));
        } catch (NoSuchMethodException error) {
            throw new IllegalStateException(error);
        }
    }

    private static Value nothing(Type type) {
        return new Value.Literal(erase(type), null);
    }

    private static Type argument(Type type, int index) {
        return type instanceof ParameterizedType generic ? generic.getActualTypeArguments()[index] : String.class;
    }

    private static Class<?> erase(Type type) {
        if (type instanceof ParameterizedType generic) {
            return erase(generic.getRawType());
        } else if (type instanceof GenericArrayType array) {
            return erase(array.getGenericComponentType()).arrayType();
        } else if (type instanceof TypeVariable<?> variable) {
            return erase(variable.getBounds()[0]);
        }
        return type instanceof WildcardType wildcard ? erase(wildcard.getUpperBounds()[0]) : (Class<?>) type;
    }
}
