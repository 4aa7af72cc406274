package dev.weir.ra;

import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.ConnectionManager;
import jakarta.resource.spi.LazyEnlistableConnectionManager;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.apache.qpid.jms.exceptions.JmsExceptionSupport;

/** An application's use of a pooled connection, from one {@code createSession} or {@code createContext} to its close. */
final class Lease implements AutoCloseable {
    private static final Logger LOG = Logger.getLogger(Lease.class.getName());

    private final WeirManagedConnection connection;
    /** The producers, consumers and browsers that are open. They must not outlive the lease. */
    private final Set<AutoCloseable> links = ConcurrentHashMap.newKeySet();
    private ConnectionManager manager;
    private boolean isTransacted;
    private volatile boolean isClosed;

    Lease(WeirManagedConnection connection) {
        this.connection = connection;
    }

    /** With {@code transacted}, work outside a global transaction waits for the application's own commit. */
    void begin(ConnectionManager pool, boolean transacted) {
        manager = pool;
        isTransacted = transacted;
        if (transacted) {
            connection.session().setAutoCommit(false);
        }
    }

    WeirManagedConnection connection() {
        return connection;
    }

    boolean isTransacted() {
        return isTransacted;
    }

    boolean isClosed() {
        return isClosed;
    }

    void checkOpen() throws IllegalStateException {
        if (isClosed) {
            throw new IllegalStateException("The session is closed");
        }
    }

    /** Joins the calling thread's transaction, if it has one. A session that is kept may meet a new one at any call. */
    void enlist() throws JMSException {
        try {
            // WildFly refuses to enlist a connection twice.
            if (manager instanceof LazyEnlistableConnectionManager && !connection.session().isInBranch()) {
                ((LazyEnlistableConnectionManager) manager).lazyEnlist(connection);
            }
        } catch (ResourceException failure) {
            throw JmsExceptionSupport.create(failure);
        }
    }

    void addLink(AutoCloseable link) {
        links.add(link);
    }

    void removeLink(Object link) {
        links.remove(link);
    }

    @Override
    public void close() throws JMSException {
        if (isClosed) {
            return;
        }
        invalidate();
        try {
            if (isTransacted) {
                connection.session().reset();
            }
        } finally {
            connection.handleClosed(this);
        }
    }

    void invalidate() {
        isClosed = true;
        for (AutoCloseable link : links) {
            try {
                link.close();
            } catch (Exception failure) {
                LOG.log(Level.FINE, "A link had failed before it was closed", failure);
            }
        }
        links.clear();
    }
}
