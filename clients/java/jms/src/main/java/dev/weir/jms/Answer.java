package dev.weir.jms;

import jakarta.jms.JMSException;
import java.util.Arrays;
import java.util.List;

/** The outcome of a request. All but plain success is a rejection, because Qpid JMS passes no other details on. */
final class Answer {
    static final String ACCEPTED = "accepted";
    static final String VALUE = "weir:value";
    static final String NOT_FOUND = "amqp:not-found";
    static final String READ_ONLY = "weir:xa:read-only";
    static final String UNKNOWN = "weir:xa:unknown";
    static final String PREPARED = "weir:xa:prepared";
    static final String UNAVAILABLE = "weir:xa:unavailable";
    /** The request failed in the client, and not at the broker. */
    static final String NONE = "";

    private static final String BEFORE_CONDITION = " [condition = ";

    private final String condition;
    private final String description;
    private boolean isRepeated;

    private Answer(String condition, String description) {
        this.condition = condition;
        this.description = description;
    }

    static Answer accepted() {
        return new Answer(ACCEPTED, "");
    }

    /** Reads the message of the exception that Qpid JMS makes of a rejection. */
    static Answer of(String message) {
        int at = message == null ? -1 : message.lastIndexOf(BEFORE_CONDITION);
        if (at < 0 || !message.endsWith("]")) {
            return new Answer(NONE, message);
        }
        String condition = message.substring(at + BEFORE_CONDITION.length(), message.length() - 1);
        return new Answer(condition, message.substring(0, at));
    }

    boolean is(String wanted) {
        return condition.equals(wanted);
    }

    String condition() {
        return condition;
    }

    String description() {
        return description;
    }

    /** The lines of a {@link #VALUE}. */
    List<String> values() throws JMSException {
        List<String> lines = Arrays.asList(description.split("\n"));
        if (!is(VALUE) || !".".equals(lines.get(lines.size() - 1))) {
            throw new JMSException("The peer is not a Weir broker, or amqp.maxFrameSize is too small for its answer");
        }
        return lines.subList(0, lines.size() - 1);
    }

    /** Whether the same request may have been carried out once before, with an answer that was lost. */
    boolean isRepeated() {
        return isRepeated;
    }

    void markRepeated() {
        isRepeated = true;
    }
}
