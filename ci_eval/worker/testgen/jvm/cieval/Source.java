package cieval;

import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;

/**
 * The text of one test as it is written: its statements, its imports and its variables. It keeps to Java 7,
 * but for the lambda of JUnit 5's {@code assertThrows}.
 */
final class Source {
    final List<String> statements = new ArrayList<>();
    final Map<String, String> imports = new TreeMap<>();
    private final Map<String, Integer> variables = new HashMap<>();
    private final String packageName;
    private final boolean isJUnit4;

    Source(Subject subject) {
        packageName = subject.packageName();
        isJUnit4 = subject.project.writesJUnit4;
    }

    /** Whether a test in the package of the class under test can name the type. */
    static boolean isVisible(Class<?> type, String packageName) {
        if (type.isArray()) {
            return isVisible(type.getComponentType(), packageName);
        }
        int modifiers = type.getModifiers();
        boolean isOpen = Modifier.isPublic(modifiers)
                || !Modifier.isPrivate(modifiers) && type.getPackageName().equals(packageName);
        Class<?> outer = type.getEnclosingClass();
        return isOpen && type.getCanonicalName() != null && (outer == null || isVisible(outer, packageName));
    }

    boolean sees(Class<?> type) {
        return isVisible(type, packageName);
    }

    String name(Class<?> type) {
        if (type.isArray()) {
            return name(type.getComponentType()) + "[]";
        }
        if (type.getEnclosingClass() != null) {
            return name(type.getEnclosingClass()) + "." + type.getSimpleName();
        }
        if (type.isPrimitive() || List.of("java.lang", packageName).contains(type.getPackageName())) {
            return type.getSimpleName();
        }
        String imported = imports.computeIfAbsent(type.getSimpleName(), key -> type.getName());
        return imported.equals(type.getName()) ? type.getSimpleName() : type.getName();
    }

    /** Declares a variable and returns its name. */
    String declare(Class<?> type, String wish, String expression) {
        int count = variables.merge(wish, 1, Integer::sum);
        String variable = count == 1 ? wish : wish + count;
        statements.add(name(type) + " " + variable + " = " + expression + ";");
        return variable;
    }

    /** JUnit 4 got {@code assertThrows} only in its last release. */
    void expectThrown(Class<?> type, String expression) {
        if (isJUnit4) {
            statements.addAll(List.of("try {", "    " + expression + ";", "    fail(\"no " + name(type) + "\");",
                    "} catch (" + name(type) + " expected) {", "}"));
        } else {
            statements.add("assertThrows(" + name(type) + ".class, () -> " + expression + ");");
        }
    }

    /** What ends the arguments of an exact comparison of this type. JUnit 4 compares no real numbers without it. */
    String exactly(Class<?> type) {
        Class<?> item = type.isArray() ? type.getComponentType() : type;
        return isJUnit4 && (item == double.class || item == float.class) ? ", 0" : "";
    }

    /** JUnit 4 has no {@code assertEquals} of a primitive and an object. */
    String comparable(String literal, Object value, Class<?> declared) {
        boolean isNumber = value instanceof Number || value instanceof Character;
        boolean needsBox = isJUnit4 && isNumber && !declared.isPrimitive();
        return needsBox ? value.getClass().getSimpleName() + ".valueOf(" + literal + ")" : literal;
    }

    /** Empty if the value has no literal. */
    static Optional<String> literal(Object value) {
        if (value == null || value instanceof Boolean || value instanceof Integer) {
            return Optional.of(String.valueOf(value));
        } else if (value instanceof String text) {
            return Optional.of('"' + escape(text, '"') + '"');
        } else if (value instanceof Character letter) {
            return Optional.of("'" + escape(letter.toString(), '\'') + "'");
        } else if (value instanceof Long) {
            return Optional.of(value + "L");
        } else if (value instanceof Byte || value instanceof Short) {
            return Optional.of((value instanceof Byte ? "(byte) " : "(short) ") + value);
        } else if (value instanceof Double || value instanceof Float) {
            double number = ((Number) value).doubleValue();
            String special = Double.isNaN(number) ? ".NaN" : number > 0 ? ".POSITIVE_INFINITY" : ".NEGATIVE_INFINITY";
            String finite = value + (value instanceof Float ? "f" : "");
            return Optional.of(Double.isFinite(number) ? finite : value.getClass().getSimpleName() + special);
        }
        return Optional.empty();
    }

    private static String escape(String text, char quote) {
        StringBuilder escaped = new StringBuilder();
        for (char letter : text.toCharArray()) {
            int named = "\n\r\t\\".indexOf(letter);
            if (named >= 0 || letter == quote) {
                escaped.append('\\').append(named >= 0 ? "nrt\\".charAt(named) : quote);
            } else if (letter < ' ' || letter > '~') {
                escaped.append("\\u").append(Integer.toHexString(0x10000 | letter), 1, 5);
            } else {
                escaped.append(letter);
            }
        }
        return escaped.toString();
    }
}
