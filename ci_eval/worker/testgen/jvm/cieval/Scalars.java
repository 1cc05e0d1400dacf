package cieval;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.IntInsnNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.LookupSwitchInsnNode;
import org.objectweb.asm.tree.TableSwitchInsnNode;

/** Draws numbers and text: from the constants near the focus, comments and docs, boundaries, or at large. */
final class Scalars {
    private static final int MAX_TEXT = 48, MAX_REMEMBERED = 64;
    private static final Pattern QUOTED = Pattern.compile("\"([^\"\\\\\\n]{1,40})\"");
    private static final List<String> WORDS = List.of(
            "a", "abc", "Hello World", "foo_bar", "camelCase", "1", "42", "3.5", "1.2.3", "a,b", "x y  z", "ABC");
    private static final List<String> EDGE_TEXT = List.of("", " ", "a", "0", "-1", "\n", "\t", "\u00e9", " a ", "aa");
    private static final List<Long> EDGE_NUMBERS =
            List.of(0L, 0L, 1L, 1L, -1L, 2L, (long) Integer.MAX_VALUE, (long) Integer.MIN_VALUE);
    private static final String ALPHABET = "abcxyzABZ0129 .,-_/:";

    private final Random random;
    private final String style;
    private final List<Number> numbers = new ArrayList<>();
    private final List<String> texts = new ArrayList<>(), examples = new ArrayList<>(), remembered;

    /** {@code remembered} is text that the class has returned, which is often what its parsers accept. */
    Scalars(Random random, Search.Request request, List<Subject.Body> near, Subject subject, List<String> remembered) {
        this.random = random;
        this.style = request.inputs;
        examples.addAll(request.documented);
        this.remembered = remembered;
        near.forEach(this::collect);
        if (numbers.isEmpty() || texts.isEmpty()) {
            subject.bodies.forEach(this::collect);
        }
        for (Matcher quoted = QUOTED.matcher(subject.source); quoted.find();) {
            examples.add(quoted.group(1));
        }
    }

    void remember(String text) {
        if (!text.isEmpty() && text.length() <= MAX_TEXT && !remembered.contains(text)) {
            remembered.add(text);
            if (remembered.size() > MAX_REMEMBERED) {
                remembered.remove(random.nextInt(remembered.size()));
            }
        }
    }

    long whole() {
        return switch (way()) {
            case "boundary" ->
                numbers.isEmpty() || random.nextInt(3) == 0 ? pick(EDGE_NUMBERS)
                                                            : pick(numbers).longValue() + random.nextInt(3) - 1;
            case "examples" ->
                numbers.isEmpty() || random.nextBoolean() ? random.nextInt(6) : pick(numbers).longValue();
            default -> (random.nextInt(5) == 0 ? -1 : 1) * (long) random.nextInt(1 << random.nextInt(1, 14));
        };
    }

    double real() {
        if (!numbers.isEmpty() && random.nextInt(3) == 0) {
            return pick(numbers).doubleValue();
        }
        return whole() / (double) pick(List.of(1, 1, 2, 4, 10));
    }

    char letter() {
        long code = numbers.isEmpty()
                ? -1
                : pick(numbers).longValue() + (random.nextInt(4) == 0 ? random.nextInt(3) - 1 : 0);
        if (code >= '\t' && code < Character.MIN_SURROGATE && random.nextBoolean()) {
            return (char) code;
        }
        String from = texts.isEmpty() || random.nextBoolean() ? ALPHABET : pick(texts);
        return from.charAt(random.nextInt(from.length()));
    }

    String text() {
        return switch (way()) {
            case "boundary" -> random.nextBoolean() ? pick(EDGE_TEXT) : twist(piece());
            case "examples" -> piece();
            default -> {
                String text = "";
                for (int count = random.nextInt(1, 7); count > 0; count--) {
                    text += random.nextInt(3) == 0   ? piece()
                            : random.nextInt(4) == 0 ? "" + random.nextInt(30)
                                                     : letter();
                }
                yield cut(text);
            }
        };
    }

    String twist(String text) {
        int from = random.nextInt(text.length() + 1), to = random.nextInt(from, text.length() + 1);
        String head = text.substring(0, from), tail = text.substring(from);
        return cut(switch (random.nextInt(7)) {
            case 0 -> head + text.substring(to);
            case 1 -> head + piece() + tail;
            case 2 -> head + letter() + (tail.isEmpty() ? "" : tail.substring(1));
            case 3 -> text.substring(0, to) + tail;
            case 4 -> text + (random.nextBoolean() ? piece() : letter());
            case 5 -> random.nextBoolean() ? head : text.toUpperCase(java.util.Locale.ROOT);
            default -> head + letter() + tail;
        });
    }

    <T> T pick(List<T> choices) {
        return choices.get(random.nextInt(choices.size()));
    }

    private String piece() {
        List<String> from = pick(List.of(texts, texts, examples, remembered, WORDS));
        return pick(from.isEmpty() ? WORDS : from);
    }

    /** Even a named style strays now and then, as few methods want all of their arguments drawn one way. */
    private String way() {
        return style.equals("mixed") || random.nextInt(4) == 0 ? pick(List.of("boundary", "examples", "wide")) : style;
    }

    private static String cut(String text) {
        return text.substring(0, Math.min(MAX_TEXT, text.length()));
    }

    private void collect(Subject.Body body) {
        for (AbstractInsnNode instruction : body.code().instructions) {
            if (instruction instanceof IntInsnNode small) {
                numbers.add(small.operand);
            } else if (instruction instanceof LookupSwitchInsnNode table) {
                numbers.addAll(table.keys);
            } else if (instruction instanceof TableSwitchInsnNode table) {
                java.util.stream.IntStream.rangeClosed(table.min, table.max).forEach(numbers::add);
            } else if (instruction instanceof LdcInsnNode load && load.cst instanceof Number number) {
                numbers.add(number);
            } else if (instruction instanceof LdcInsnNode load && load.cst instanceof String text && !text.isEmpty()) {
                texts.add(cut(text));
            }
        }
    }
}
