package dev.weir.jms;

import jakarta.jms.JMSException;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.qpid.jms.JmsDestination;
import org.apache.qpid.jms.JmsSession;
import org.apache.qpid.jms.policy.JmsDefaultPrefetchPolicy;
import org.apache.qpid.jms.policy.JmsPrefetchPolicy;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Gives each new consumer the {@code prefetch} of its connection's ConnectionFactory resource, if that has one. */
final class FactoryPrefetch implements JmsPrefetchPolicy {
    private static final Logger LOG = LoggerFactory.getLogger(FactoryPrefetch.class);
    /** Some frameworks make a consumer for each message, and are not to pay a round trip more for every one. */
    private static final long FRESH_NS = TimeUnit.SECONDS.toNanos(1);

    private final WeirConnection connection;
    private Integer prefetch;
    private Long askedAtNs;

    FactoryPrefetch(WeirConnection connection) {
        this.connection = connection;
    }

    /** Whether the application has left the prefetch alone. Its own choice wins, since it may depend on that. */
    static boolean isDefault(JmsPrefetchPolicy policy) {
        return new JmsDefaultPrefetchPolicy().equals(policy);
    }

    @Override
    public JmsPrefetchPolicy copy() {
        return this;
    }

    @Override
    public int getConfiguredPrefetch(JmsSession session, JmsDestination destination, boolean durable, boolean browser) {
        Integer asked = browser ? null : ask();
        return asked != null ? asked
                : new JmsDefaultPrefetchPolicy().getConfiguredPrefetch(session, destination, durable, browser);
    }

    private synchronized Integer ask() {
        if (askedAtNs == null || System.nanoTime() - askedAtNs > FRESH_NS) {
            try {
                List<String> values = connection.requests().ask(new Request("identify")).values();
                prefetch = values.size() > 1 ? Integer.valueOf(values.get(1)) : null;
            } catch (JMSException failure) {
                // A broker of release 0.1.0 takes no requests. Any other cause also fails the consumer that is being made.
                LOG.debug("The broker could not be asked for the prefetch", failure);
            }
            askedAtNs = System.nanoTime();
        }
        return prefetch;
    }
}
