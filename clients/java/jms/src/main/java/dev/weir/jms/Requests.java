package dev.weir.jms;

import jakarta.jms.JMSException;
import java.util.concurrent.TimeUnit;
import org.apache.qpid.jms.exceptions.JmsExceptionSupport;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One connection's requests to the broker. Each waits through a failover, but not for ever. */
final class Requests {
    private static final Logger LOG = LoggerFactory.getLogger(Requests.class);
    /** This applies unless {@code jms.requestTimeout} is set. It covers a change of leader and a restart. */
    private static final long TIMEOUT_MS = 30_000;
    private static final long RETRY_MS = 250;

    private final WeirConnection connection;
    private final RequestLink link;
    private String storeId;
    private long interruptionsAtStoreId;

    Requests(WeirConnection connection, RequestLink link) {
        this.connection = connection;
        this.link = link;
    }

    /** Asks again for as long as the broker cannot reach the member that has the answer. */
    Answer ask(Request request) throws JMSException {
        long timeoutMs = connection.getRequestTimeout() > 0 ? connection.getRequestTimeout() : TIMEOUT_MS;
        long began = System.nanoTime();
        long interruptions = connection.interruptions();
        for (boolean isRetry = false; ; isRetry = true) {
            Answer answer = link.ask(request, Math.max(timeoutMs - millisecondsSince(began), RETRY_MS));
            if (isRetry || connection.interruptions() != interruptions) {
                answer.markRepeated();
            }
            if (!answer.is(Answer.UNAVAILABLE) || millisecondsSince(began) + RETRY_MS >= timeoutMs) {
                return answer;
            }
            try {
                Thread.sleep(RETRY_MS);
            } catch (InterruptedException interruption) {
                Thread.currentThread().interrupt();
                throw JmsExceptionSupport.create(interruption);
            }
        }
    }

    /** Sends a request whose answer does not matter, if the connection still can. */
    void post(Request request) {
        try {
            link.post(request);
        } catch (JMSException failure) {
            LOG.debug("A request could not be sent", failure);
        }
    }

    /** The id of the member's store. This fails unless the peer is a Weir broker that takes requests. */
    synchronized String storeId() throws JMSException {
        long interruptions = connection.interruptions();
        if (storeId == null || interruptions != interruptionsAtStoreId) {
            storeId = ask(new Request("identify")).values().get(0);
            interruptionsAtStoreId = interruptions;
        }
        return storeId;
    }

    private static long millisecondsSince(long nanoTime) {
        return TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - nanoTime);
    }
}
