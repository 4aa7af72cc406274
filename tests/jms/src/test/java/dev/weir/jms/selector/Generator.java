package dev.weir.jms.selector;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * Draws messages and selectors from one small vocabulary, so that they often meet.
 *
 * <p>It stays where Artemis follows the standard. So it never divides two integers, overflows an int, orders strings,
 * applies {@code <>}, {@code IN} or {@code NOT LIKE} to unlike types, puts a bare byte or short on the right of a
 * comparison, or leaves the operand of {@code NOT} without parentheses.
 */
final class Generator {
    private static final List<String> WORDS =
            List.of("", "a", "b", "ab", "aab", "a_b", "a%", "it's", "a.b", "é", "A", "1");

    private final Random random;

    Generator(long seed) {
        random = new Random(seed);
    }

    /** Each property is absent one time in four. */
    Map<String, Object> properties() {
        Map<String, Object> properties = new LinkedHashMap<>();
        properties.put("tiny", (byte) small());
        properties.put("brief", (short) small());
        properties.put("whole", small());
        properties.put("wide", random.nextInt(4) == 0 ? 5_000_000_000L : (long) small());
        properties.put("single", small() / 2f);
        properties.put("real", small() / 4d);
        properties.put("flag", random.nextBoolean());
        properties.put("mark", random.nextBoolean());
        properties.put("word", oneOf(WORDS));
        properties.put("name", oneOf(WORDS));
        properties.put("any", oneOf(List.<Object>of(small(), small() / 2d, oneOf(WORDS), random.nextBoolean())));
        properties.keySet().removeIf(name -> random.nextInt(4) == 0);
        return properties;
    }

    String condition(int depth) {
        if (depth == 0) {
            return predicate();
        }
        return switch (random.nextInt(6)) {
            case 0, 1 -> condition(depth - 1) + keyword(" AND ") + condition(depth - 1);
            case 2, 3 -> condition(depth - 1) + keyword(" OR ") + condition(depth - 1);
            case 4 -> keyword("NOT (") + condition(depth - 1) + ")";
            default -> "(" + condition(depth - 1) + ")";
        };
    }

    private String predicate() {
        return switch (random.nextInt(11)) {
            case 0 -> oneOf(number(2), number(2), "tiny", "brief") + oneOf(" < ", "<=", " > ", " >= ") + number(1);
            case 1 -> number(2) + (random.nextBoolean() ? equality() + numeral() : equalityIfPresent(numeric()));
            case 2 -> number(1) + maybeNot() + keyword(" BETWEEN ") + number(0) + keyword(" AND ") + number(1);
            case 3 -> text() + oneOf(equality() + quotedWord(), equalityIfPresent(text()));
            case 4 -> text() + maybeNot() + keyword(" IN (") + String.join(", ", several(this::quotedWord)) + ")";
            case 5, 6 -> oneOf(text() + maybeNot(), text() + maybeNot(), "any") + keyword(" LIKE ") + pattern();
            case 7 -> oneOf("whole", "word", "flag", "any", "absent") + " IS" + maybeNot() + keyword(" NULL");
            case 8 -> oneOf("flag", "mark");
            case 9 -> "flag" + oneOf(equality() + keyword(oneOf("TRUE", "FALSE")), equalityIfPresent("mark"));
            default -> "any" + oneOf(" = " + quotedWord(), " = TRUE", " = " + small(), " > " + small());
        };
    }

    /** Adding 0 turns a negative zero, which Artemis holds to be less than zero, into a positive one. */
    private String number(int depth) {
        if (depth == 0) {
            return oneOf(numeric(), numeral());
        }
        return switch (random.nextInt(7)) {
            case 0 -> number(depth - 1) + " + " + oneOf("whole", "real", "2");
            case 1 -> number(depth - 1) + " - " + oneOf("tiny", "real", "1");
            case 2 -> oneOf("whole", "brief", "3") + " * " + number(depth - 1) + " + 0";
            case 3 -> "(" + number(depth - 1) + ") / " + oneOf("2.0", "0.5", "-4.0") + " + 0";
            case 4 -> "-(" + oneOf("whole", "wide") + " + 1)";
            default -> number(depth - 1);
        };
    }

    private String numeric() {
        return oneOf("whole", "wide", "single", "real");
    }

    private String numeral() {
        return oneOf("" + small(), "" + small() / 2d, "2.", ".5", "25E-2", "0x3", "02", "3L", "5000000000");
    }

    private String equality() {
        return oneOf(" = ", "<>");
    }

    /** With null on its right, Artemis's {@code =} is false where the standard says unknown. */
    private String equalityIfPresent(String property) {
        return equality() + property + " AND " + property + " IS NOT NULL";
    }

    private String pattern() {
        if (random.nextInt(4) == 0) {
            return "'" + String.join("", several(() -> oneOf("a", "%", "_", "!_", "!%"))) + keyword("' ESCAPE '!'");
        }
        return "'" + String.join("", several(() -> oneOf("a", "b", "%", "%", "_", ".", "é", "''"))) + "'";
    }

    private String text() {
        return oneOf("word", "name");
    }

    private String quotedWord() {
        return "'" + oneOf(WORDS).replace("'", "''") + "'";
    }

    private String maybeNot() {
        return random.nextInt(3) == 0 ? keyword(" NOT") : "";
    }

    private String keyword(String word) {
        return random.nextInt(4) == 0 ? word.toLowerCase(Locale.ROOT) : word;
    }

    private int small() {
        return random.nextInt(-3, 5);
    }

    private List<String> several(Supplier<String> item) {
        return Stream.generate(item).limit(random.nextInt(1, 5)).toList();
    }

    private String oneOf(String... choices) {
        return oneOf(List.of(choices));
    }

    private <T> T oneOf(List<T> choices) {
        return choices.get(random.nextInt(choices.size()));
    }
}
