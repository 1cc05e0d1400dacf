package cieval;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/**
 * A test before its values are recorded: an object, unless the call is static, and calls on it. The last is the point.
 */
record Scenario(Value receiver, List<Value.Call> calls) {
    Value.Call last() {
        return calls.get(calls.size() - 1);
    }

    boolean hasNull() {
        return receiver != null && receiver.hasNull() || calls.stream().anyMatch(Value::hasNull);
    }

    Scenario varied(Inputs inputs, Random random) {
        if (receiver != null && (random.nextInt(3) == 0 || last().arguments().isEmpty() && random.nextBoolean())) {
            return new Scenario(inputs.vary(receiver), calls);
        }
        int index = random.nextBoolean() ? calls.size() - 1 : random.nextInt(calls.size());
        return with(index, inputs.vary(calls.get(index)));
    }

    /** This one's call, with some of the other's arguments, and with its object and history where they fit. */
    Scenario crossed(Scenario other, Random random) {
        List<Value> arguments = new ArrayList<>(last().arguments());
        for (int index = 0; index < arguments.size(); index++) {
            Class<?> type = arguments.get(index).type();
            List<Value> alike = other.last().arguments().stream().filter(value -> value.type() == type).toList();
            if (!alike.isEmpty() && random.nextBoolean()) {
                arguments.set(index, spliced(arguments.get(index), alike.get(index % alike.size()), random));
            }
        }
        boolean fits = receiver != null && other.receiver != null && receiver.type() == other.receiver.type();
        Scenario history = fits && random.nextBoolean() ? other : this;
        return history.with(history.calls.size() - 1, new Value.Call(last().member(), arguments));
    }

    /** Each is one step simpler. */
    List<Scenario> simpler() {
        List<Scenario> found = new ArrayList<>();
        for (int index = 0; index < calls.size() - 1; index++) {
            List<Value.Call> fewer = new ArrayList<>(calls);
            fewer.remove(index);
            found.add(new Scenario(receiver, fewer));
        }
        simpler(last()).forEach(call -> found.add(with(calls.size() - 1, (Value.Call) call)));
        simpler(receiver).forEach(value -> found.add(new Scenario(value, calls)));
        return found;
    }

    private Scenario with(int index, Value.Call call) {
        List<Value.Call> changed = new ArrayList<>(calls);
        changed.set(index, call);
        return new Scenario(receiver, changed);
    }

    private static Value spliced(Value own, Value other, Random random) {
        if (own instanceof Value.Literal one && one.value() instanceof String head && other instanceof Value.Literal two
                && two.value() instanceof String tail) {
            String text = head.substring(0, random.nextInt(head.length() + 1))
                    + tail.substring(random.nextInt(tail.length() + 1));
            return new Value.Literal(String.class, text);
        }
        return other;
    }

    private static List<Value> simpler(Value value) {
        List<Value> found = new ArrayList<>();
        if (value instanceof Value.Literal literal && literal.value() instanceof String text && !text.isEmpty()) {
            int half = text.length() / 2;
            for (String part : List.of(text.substring(0, half), text.substring(half + 1), text.substring(1),
                         text.substring(0, text.length() - 1))) {
                found.add(new Value.Literal(String.class, part));
            }
        } else if (value instanceof Value.Literal literal && literal.value() instanceof Integer number && number != 0) {
            List.of(0, number / 2).forEach(smaller -> found.add(new Value.Literal(int.class, smaller)));
        } else if (value instanceof Value.Several several
                && several.type() != java.util.Map.class && !several.items().isEmpty()) {
            found.add(new Value.Several(several.type(), several.items().subList(1, several.items().size())));
        } else if (value instanceof Value.Returned returned) {
            simpler(returned.receiver()).forEach(smaller -> found.add(new Value.Returned(smaller, returned.call())));
        } else if (value instanceof Value.Call call) {
            for (int index = 0; index < call.arguments().size(); index++) {
                for (Value smaller : simpler(call.arguments().get(index))) {
                    List<Value> arguments = new ArrayList<>(call.arguments());
                    arguments.set(index, smaller);
                    found.add(new Value.Call(call.member(), arguments));
                }
            }
        }
        return found;
    }
}
