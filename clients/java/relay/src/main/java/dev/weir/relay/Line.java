package dev.weir.relay;

import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Session;
import java.util.concurrent.atomic.AtomicReference;
import javax.naming.NamingException;
import org.slf4j.LoggerFactory;

/** An open connection to one end, and the means to find its destinations. */
abstract class Line implements AutoCloseable {
    private static final long CLOSE_TIMEOUT_MS = 5000;

    final Connection connection;
    private final AtomicReference<JMSException> failure = new AtomicReference<>();

    Line(Connection connection) {
        this.connection = connection;
    }

    abstract Destination find(String name) throws JMSException, NamingException;

    /** From now on {@link #check} reports a lost connection. This has to wait until the client id is set. */
    final void listen() throws JMSException {
        connection.setExceptionListener(failure::set);
    }

    final void check() throws JMSException {
        if (failure.get() != null) {
            throw failure.get();
        }
    }

    /** Asks for a sign of life, which JMS has no call for. */
    final void probe() throws JMSException {
        connection.createSession(false, Session.AUTO_ACKNOWLEDGE).close();
    }

    void release() throws JMSException, NamingException {
        connection.close();
    }

    /** Some providers wait for ever to close a connection that has failed, so the relay waits only so long for them. */
    @Override
    public final void close() {
        Thread closing = new Thread(() -> {
            try {
                release();
            } catch (JMSException | NamingException | RuntimeException lost) {
                LoggerFactory.getLogger(Line.class).debug("A connection did not close cleanly", lost);
            }
        });
        closing.setDaemon(true);
        closing.start();
        try {
            closing.join(CLOSE_TIMEOUT_MS);
        } catch (InterruptedException interruption) {
            Thread.currentThread().interrupt();
        }
    }
}
