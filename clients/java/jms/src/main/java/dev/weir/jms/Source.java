package dev.weir.jms;

import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidSelectorException;
import jakarta.jms.Topic;
import java.util.UUID;
import org.apache.qpid.jms.selector.SelectorParser;
import org.apache.qpid.jms.selector.filter.FilterException;

/** What a consumer receives from: a destination, and for a topic, one kind of subscription. */
final class Source {
    private final Destination destination;
    private final String selector;
    private String name;
    private boolean isDurable;
    private boolean isShared;
    private boolean isNoLocal;

    private Source(Destination destination, String selector) {
        this.destination = destination;
        this.selector = selector == null || selector.trim().isEmpty() ? null : selector;
    }

    static Source of(Destination destination, String selector) {
        return new Source(destination, selector);
    }

    /** Several sessions that use this get each message once between them, from a topic as from a queue. */
    static Source sharedAmongSessions(Destination destination, String selector) {
        Source source = of(destination, selector);
        return destination instanceof Topic ? source.named(UUID.randomUUID().toString()).shared() : source;
    }

    static void requireClientId(WeirConnection connection) throws IllegalStateException {
        if (!connection.hasOwnClientId()) {
            throw new IllegalStateException("A durable subscription that is not shared needs a client id");
        }
    }

    Source named(String subscription) {
        name = subscription;
        return this;
    }

    Source durable() {
        isDurable = true;
        return this;
    }

    Source shared() {
        isShared = true;
        return this;
    }

    Source noLocal(boolean noLocal) {
        isNoLocal = noLocal;
        return this;
    }

    void checkSelector() throws InvalidSelectorException {
        try {
            if (selector != null) {
                SelectorParser.parse(selector);
            }
        } catch (FilterException fault) {
            throw new InvalidSelectorException(fault.getMessage());
        }
    }

    Destination destination() {
        return destination;
    }

    String selector() {
        return selector;
    }

    String name() {
        return name;
    }

    boolean isDurable() {
        return isDurable;
    }

    boolean isShared() {
        return isShared;
    }

    boolean isNoLocal() {
        return isNoLocal;
    }
}
