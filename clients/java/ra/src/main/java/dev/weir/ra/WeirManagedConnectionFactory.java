package dev.weir.ra;

import dev.weir.jms.WeirConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.JMSRuntimeException;
import jakarta.resource.NotSupportedException;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.ConnectionManager;
import jakarta.resource.spi.ConnectionRequestInfo;
import jakarta.resource.spi.ManagedConnection;
import jakarta.resource.spi.ManagedConnectionFactory;
import jakarta.resource.spi.ResourceAdapter;
import jakarta.resource.spi.ResourceAdapterAssociation;
import jakarta.resource.spi.ValidatingManagedConnectionFactory;
import jakarta.resource.spi.security.PasswordCredential;
import java.io.PrintWriter;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import javax.security.auth.Subject;

/** Makes the connections of one of the application server's pools. Each has one XA session. */
@SuppressWarnings("rawtypes") // The interfaces of the Connector specification have raw types.
public class WeirManagedConnectionFactory extends ConnectionSettings
        implements ManagedConnectionFactory, ResourceAdapterAssociation, ValidatingManagedConnectionFactory {
    private static final long serialVersionUID = 1;

    /** The adapter, whose settings are the defaults. */
    private WeirResourceAdapter adapter;
    /** See {@link #setLocalTransactions}. */
    private Boolean localTransactions = false;
    private transient PrintWriter logWriter;

    /** A pool of {@code QueueConnectionFactory}. A server tells the kinds of pool apart by their classes. */
    public static class OfQueues extends WeirManagedConnectionFactory {
        private static final long serialVersionUID = 1;

        /** The application server makes the factory. */
        public OfQueues() {}
    }

    /** A pool of {@code TopicConnectionFactory}. */
    public static class OfTopics extends WeirManagedConnectionFactory {
        private static final long serialVersionUID = 1;

        /** The application server makes the factory. */
        public OfTopics() {}
    }

    /** The application server makes the factory. */
    public WeirManagedConnectionFactory() {}

    /**
     * Returns whether a session can be transacted outside a global transaction.
     *
     * @return the setting
     */
    public Boolean getLocalTransactions() {
        return localTransactions;
    }

    /**
     * Says what a session that asks to be transacted is outside a global transaction.
     *
     * @param localTransactions true for a transacted session, as on WebSphere; false for one that sends at once, as on
     *     WebLogic and in the JMS specification
     */
    public void setLocalTransactions(Boolean localTransactions) {
        this.localTransactions = localTransactions;
    }

    @Override
    public Object createConnectionFactory(ConnectionManager manager) {
        return new PooledConnectionFactory(this, manager);
    }

    @Override
    public Object createConnectionFactory() throws ResourceException {
        throw new NotSupportedException("Outside an application server, use dev.weir.jms.WeirConnectionFactory");
    }

    @Override
    public ManagedConnection createManagedConnection(Subject subject, ConnectionRequestInfo info)
            throws ResourceException {
        try {
            WeirConnectionFactory factory = factoryOf(this, adapter);
            Login login = loginOf(subject, info);
            if (login.user() != null) {
                factory.setUsername(login.user());
                factory.setPassword(login.password());
            }
            return new WeirManagedConnection(factory, login);
        } catch (JMSException | JMSRuntimeException | IllegalArgumentException failure) {
            throw new ResourceException("Cannot connect to Weir: " + failure.getMessage(), failure);
        }
    }

    @Override
    public ManagedConnection matchManagedConnections(Set candidates, Subject subject, ConnectionRequestInfo info) {
        Login login = loginOf(subject, info);
        for (Object candidate : candidates) {
            if (candidate instanceof WeirManagedConnection && ((WeirManagedConnection) candidate).isUsableBy(login)) {
                return (ManagedConnection) candidate;
            }
        }
        return null;
    }

    @Override
    public Set getInvalidConnections(Set connections) {
        Set<Object> failed = new HashSet<>();
        for (Object connection : connections) {
            if (connection instanceof WeirManagedConnection && ((WeirManagedConnection) connection).hasFailed()) {
                failed.add(connection);
            }
        }
        return failed;
    }

    /** The server's credentials come before the application's. With neither, the settings' are used. */
    private Login loginOf(Subject subject, ConnectionRequestInfo info) {
        if (subject != null) {
            for (PasswordCredential credential : subject.getPrivateCredentials(PasswordCredential.class)) {
                if (equals(credential.getManagedConnectionFactory())) {
                    return new Login(credential.getUserName(), new String(credential.getPassword()));
                }
            }
        }
        return info instanceof Login ? (Login) info : Login.OF_SETTINGS;
    }

    @Override
    public ResourceAdapter getResourceAdapter() {
        return adapter;
    }

    @Override
    public void setResourceAdapter(ResourceAdapter resourceAdapter) {
        adapter = (WeirResourceAdapter) resourceAdapter;
    }

    @Override
    public PrintWriter getLogWriter() {
        return logWriter;
    }

    @Override
    public void setLogWriter(PrintWriter writer) {
        logWriter = writer;
    }

    @Override
    List<Object> identity() {
        return Arrays.asList(super.identity(), localTransactions);
    }

    /** Some application servers want these two declared by the factory's own class. */
    @Override
    public boolean equals(Object other) {
        return super.equals(other);
    }

    @Override
    public int hashCode() {
        return super.hashCode();
    }
}
