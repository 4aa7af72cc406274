package dev.weir.jms;

import jakarta.jms.ConnectionConsumer;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.ServerSession;
import jakarta.jms.ServerSessionPool;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.qpid.jms.exceptions.JmsExceptionSupport;

/**
 * Feeds an application server's pool of sessions, one message at a time.
 *
 * <p>Each message is received by the very session that will deliver it, so it is part of that session's transaction. Qpid
 * JMS's own ConnectionConsumer acknowledges outside any transaction, and loses the message on a rollback.
 */
final class WeirConnectionConsumer implements ConnectionConsumer {
    /** How often it looks whether a stopped connection has started, or a pool without a session has one. */
    private static final long POLL_MS = 100;

    private final WeirConnection connection;
    private final Source source;
    private final ServerSessionPool pool;
    private final Map<WeirSession, WeirConsumer> consumers = new ConcurrentHashMap<>();
    private volatile boolean isClosed;

    WeirConnectionConsumer(WeirConnection connection, Source source, ServerSessionPool pool) throws JMSException {
        this.connection = connection;
        this.source = source;
        this.pool = pool;
        // This consumer takes nothing. It shows at once whether the source can be read, and keeps a subscription alive.
        WeirSession own = connection.ownSession();
        WeirConsumer anchor = consumerOf(own);
        if (!(source.destination() instanceof Topic)) {
            consumers.remove(own);
            anchor.close();
        }
        Thread thread = new Thread(this::feed, "Weir connection consumer of " + source.destination());
        thread.setDaemon(true);
        thread.start();
    }

    private void feed() {
        try {
            while (isWanted()) {
                ServerSession server = connection.isStarted() ? pool.getServerSession() : null;
                if (server == null) {
                    Thread.sleep(POLL_MS);
                } else {
                    fill(server);
                }
            }
        } catch (InterruptedException | JMSException failure) {
            if (isWanted()) {
                connection.onAsyncException(JmsExceptionSupport.create(failure));
            }
        }
    }

    private void fill(ServerSession server) throws InterruptedException, JMSException {
        try {
            Session session = server.getSession();
            if (!(session instanceof WeirSession) || ((WeirSession) session).connection() != connection) {
                throw new IllegalStateException("A server session must hold a session of the consumer's own connection");
            }
            WeirConsumer consumer = consumerOf((WeirSession) session);
            while (isWanted()) {
                Message message = consumer.take();
                if (message != null) {
                    ((WeirSession) session).load(message);
                    return;
                }
                Thread.sleep(POLL_MS);
            }
        } finally {
            // A server session goes back to its pool only by running, even if it has no message.
            server.start();
        }
    }

    private synchronized WeirConsumer consumerOf(WeirSession session) throws JMSException {
        if (isClosed) {
            throw new IllegalStateException("The connection consumer is closed");
        }
        WeirConsumer consumer = consumers.get(session);
        if (consumer == null) {
            consumers.keySet().removeIf(WeirSession::isClosed);
            consumer = session.attach(source);
            consumer.serveServerSessions();
            consumers.put(session, consumer);
        }
        return consumer;
    }

    private boolean isWanted() {
        return !isClosed && !connection.isClosed() && !connection.isFailed();
    }

    @Override
    public ServerSessionPool getServerSessionPool() {
        return pool;
    }

    @Override
    public synchronized void close() throws JMSException {
        isClosed = true;
        for (WeirConsumer consumer : consumers.values()) {
            consumer.close();
        }
    }
}
