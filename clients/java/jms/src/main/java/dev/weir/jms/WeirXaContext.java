package dev.weir.jms;

import jakarta.jms.IllegalStateRuntimeException;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.XAConnection;
import jakarta.jms.XAJMSContext;
import javax.transaction.xa.XAResource;
import org.apache.qpid.jms.JmsContext;
import org.apache.qpid.jms.exceptions.JmsExceptionSupport;

/** A context with a connection of its own, and one XA session on that. */
public final class WeirXaContext extends JmsContext implements XAJMSContext {
    private final WeirConnection connection;
    private WeirXaSession session;

    WeirXaContext(WeirConnection connection) {
        super(connection, SESSION_TRANSACTED);
        this.connection = connection;
        connection.belongTo(this);
    }

    /**
     * Returns the context's connection. This is for resource adapters.
     *
     * @return the connection
     */
    public XAConnection getConnection() {
        return connection;
    }

    /**
     * Returns the context's session, which is made at its first use. This is for resource adapters.
     *
     * @return the session
     * @throws JMSException if the session cannot be made
     */
    public synchronized WeirXaSession getSession() throws JMSException {
        if (session == null) {
            session = connection.createXASession();
        }
        return session;
    }

    @Override
    public JMSContext getContext() {
        return this;
    }

    @Override
    public XAResource getXAResource() {
        try {
            return getSession().getXAResource();
        } catch (JMSException failure) {
            throw JmsExceptionSupport.createRuntimeException(failure);
        }
    }

    @Override
    public JMSContext createContext(int sessionMode) {
        throw new IllegalStateRuntimeException("An XA context shares its connection with no other");
    }
}
