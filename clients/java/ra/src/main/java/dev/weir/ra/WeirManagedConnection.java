package dev.weir.ra;

import dev.weir.jms.WeirConnectionFactory;
import dev.weir.jms.WeirXaContext;
import dev.weir.jms.WeirXaSession;
import jakarta.jms.JMSException;
import jakarta.resource.NotSupportedException;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.ConnectionEvent;
import jakarta.resource.spi.ConnectionEventListener;
import jakarta.resource.spi.ConnectionRequestInfo;
import jakarta.resource.spi.LazyEnlistableManagedConnection;
import jakarta.resource.spi.LocalTransaction;
import jakarta.resource.spi.ManagedConnection;
import jakarta.resource.spi.ManagedConnectionMetaData;
import java.io.PrintWriter;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import javax.security.auth.Subject;
import javax.transaction.xa.XAResource;
import org.apache.qpid.jms.JmsConnection;

/** One connection of a pool, with its one XA session. Applications reach it through {@link Lease}s. */
final class WeirManagedConnection
        implements ManagedConnection, LazyEnlistableManagedConnection, LocalTransaction, ManagedConnectionMetaData {
    private final WeirXaContext context;
    private final WeirXaSession session;
    private final Login login;
    private final List<ConnectionEventListener> listeners = new CopyOnWriteArrayList<>();
    private final List<Lease> leases = new CopyOnWriteArrayList<>();
    private PrintWriter logWriter;

    /** Some work on the session. */
    private interface Action {
        void run() throws JMSException;
    }

    WeirManagedConnection(WeirConnectionFactory factory, Login login) throws JMSException {
        this.login = login;
        context = factory.createXAContext(factory.getUsername(), factory.getPassword());
        try {
            session = context.getSession();
            context.getConnection().setExceptionListener(this::handleException);
            context.getConnection().start();
        } catch (JMSException failure) {
            context.getConnection().close();
            throw failure;
        }
    }

    WeirXaContext context() {
        return context;
    }

    WeirXaSession session() {
        return session;
    }

    boolean isUsableBy(Login other) {
        return login.equals(other) && !hasFailed();
    }

    boolean hasFailed() {
        return ((JmsConnection) context.getConnection()).isFailed() || session.isClosed();
    }

    private void handleException(JMSException failure) {
        if (hasFailed()) {
            ConnectionEvent event = new ConnectionEvent(this, ConnectionEvent.CONNECTION_ERROR_OCCURRED, failure);
            for (ConnectionEventListener listener : listeners) {
                listener.connectionErrorOccurred(event);
            }
        }
    }

    @Override
    public Object getConnection(Subject subject, ConnectionRequestInfo info) {
        Lease lease = new Lease(this);
        leases.add(lease);
        return lease;
    }

    void handleClosed(Lease lease) {
        leases.remove(lease);
        ConnectionEvent event = new ConnectionEvent(this, ConnectionEvent.CONNECTION_CLOSED);
        event.setConnectionHandle(lease);
        for (ConnectionEventListener listener : listeners) {
            listener.connectionClosed(event);
        }
    }

    @Override
    public void associateConnection(Object handle) throws ResourceException {
        if (!leases.contains(handle)) {
            throw new NotSupportedException("A session's producers and consumers cannot move to another connection");
        }
    }

    @Override
    public void cleanup() throws ResourceException {
        for (Lease lease : leases) {
            lease.invalidate();
        }
        leases.clear();
        if (!hasFailed()) {
            run(session::reset);
        }
    }

    @Override
    public void destroy() throws ResourceException {
        run(context.getConnection()::close);
    }

    @Override
    public XAResource getXAResource() {
        return session.getXAResource();
    }

    @Override
    public LocalTransaction getLocalTransaction() {
        return this;
    }

    @Override
    public void begin() {
        session.setAutoCommit(false);
    }

    @Override
    public void commit() throws ResourceException {
        try {
            run(session::commit);
        } finally {
            session.setAutoCommit(true);
        }
    }

    @Override
    public void rollback() throws ResourceException {
        run(session::reset);
    }

    private static void run(Action action) throws ResourceException {
        try {
            action.run();
        } catch (JMSException failure) {
            throw new ResourceException(failure.getMessage(), failure);
        }
    }

    @Override
    public void addConnectionEventListener(ConnectionEventListener listener) {
        listeners.add(listener);
    }

    @Override
    public void removeConnectionEventListener(ConnectionEventListener listener) {
        listeners.remove(listener);
    }

    @Override
    public ManagedConnectionMetaData getMetaData() {
        return this;
    }

    @Override
    public String getEISProductName() {
        return "Weir";
    }

    @Override
    public String getEISProductVersion() {
        return getClass().getPackage().getImplementationVersion();
    }

    /** The limit is the ConnectionFactory resource's, which the broker enforces. Zero says that it is not known here. */
    @Override
    public int getMaxConnections() {
        return 0;
    }

    @Override
    public String getUserName() {
        return ((JmsConnection) context.getConnection()).getUsername();
    }

    @Override
    public PrintWriter getLogWriter() {
        return logWriter;
    }

    @Override
    public void setLogWriter(PrintWriter writer) {
        logWriter = writer;
    }
}
