package dev.weir.ra;

import jakarta.jms.Connection;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.QueueConnection;
import jakarta.jms.QueueConnectionFactory;
import jakarta.jms.TopicConnection;
import jakarta.jms.TopicConnectionFactory;
import jakarta.resource.Referenceable;
import jakarta.resource.spi.ConnectionManager;
import java.io.Serializable;
import javax.naming.Reference;
import org.apache.qpid.jms.exceptions.JmsExceptionSupport;

/** The connection factory that applications look up or have injected. */
public final class PooledConnectionFactory
        implements QueueConnectionFactory, TopicConnectionFactory, Referenceable, Serializable {
    private static final long serialVersionUID = 1;

    /** What makes the pool's connections. */
    private final WeirManagedConnectionFactory managed;
    /** The application server's pool. */
    private final ConnectionManager manager;
    /** What the application server has bound in JNDI. */
    private Reference reference;

    PooledConnectionFactory(WeirManagedConnectionFactory managed, ConnectionManager manager) {
        this.managed = managed;
        this.manager = manager;
    }

    WeirManagedConnectionFactory managed() {
        return managed;
    }

    private ConnectionHandle connect(String user, String password) {
        return new ConnectionHandle(managed, manager, new Login(user, password));
    }

    @Override
    public Connection createConnection() {
        return connect(null, null);
    }

    @Override
    public Connection createConnection(String user, String password) {
        return connect(user, password);
    }

    @Override
    public QueueConnection createQueueConnection() {
        return connect(null, null);
    }

    @Override
    public QueueConnection createQueueConnection(String user, String password) {
        return connect(user, password);
    }

    @Override
    public TopicConnection createTopicConnection() {
        return connect(null, null);
    }

    @Override
    public TopicConnection createTopicConnection(String user, String password) {
        return connect(user, password);
    }

    @Override
    public JMSContext createContext() {
        return createContext(JMSContext.AUTO_ACKNOWLEDGE);
    }

    @Override
    public JMSContext createContext(int sessionMode) {
        return createContext(null, null, sessionMode);
    }

    @Override
    public JMSContext createContext(String user, String password) {
        return createContext(user, password, JMSContext.AUTO_ACKNOWLEDGE);
    }

    @Override
    public JMSContext createContext(String user, String password, int sessionMode) {
        try {
            return connect(user, password).createContext(sessionMode);
        } catch (JMSException failure) {
            throw JmsExceptionSupport.createRuntimeException(failure);
        }
    }

    @Override
    public Reference getReference() {
        return reference;
    }

    @Override
    public void setReference(Reference bound) {
        reference = bound;
    }
}
