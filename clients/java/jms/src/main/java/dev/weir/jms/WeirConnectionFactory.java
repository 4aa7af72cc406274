package dev.weir.jms;

import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.QueueConnection;
import jakarta.jms.TopicConnection;
import jakarta.jms.XAConnection;
import jakarta.jms.XAConnectionFactory;
import jakarta.jms.XAJMSContext;
import jakarta.jms.XAQueueConnection;
import jakarta.jms.XAQueueConnectionFactory;
import jakarta.jms.XATopicConnection;
import jakarta.jms.XATopicConnectionFactory;
import java.net.URI;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.qpid.jms.JmsConnectionExtensions;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.JmsQueue;
import org.apache.qpid.jms.JmsTopic;
import org.apache.qpid.jms.exceptions.JmsExceptionSupport;
import org.apache.qpid.jms.meta.JmsConnectionInfo;

/**
 * Makes plain and XA connections to a Weir broker.
 *
 * <pre>{@code
 * WeirConnectionFactory factory = new WeirConnectionFactory("amqps://main:5671?jms.caFile=/etc/weir/ca.crt");
 * try (JMSContext context = factory.createContext(username, password)) {
 *     context.createProducer().send(context.createQueue("orders"), "book:12");
 * }
 * }</pre>
 *
 * <p>The URI takes every option of Qpid JMS. Unless it says otherwise, a connection reconnects, gives up on a dead
 * address in seconds, and waits for the broker's answer to every send.
 */
public class WeirConnectionFactory extends JmsConnectionFactory
        implements XAConnectionFactory, XAQueueConnectionFactory, XATopicConnectionFactory {
    /** The key under which a tracer finds a message's delivery tag, which stays the same when the message is redelivered. */
    public static final String DELIVERY_TAG = "weir.deliveryTag";

    private static final long serialVersionUID = 1;

    /** See {@link #setCaFile}. */
    private String caFile;
    /** See {@link #setTokenFile}. */
    private String tokenFile;
    /** See {@link #setResourceName}. */
    private String resourceName;

    /** Makes a factory for {@code amqp://localhost:5672}, until {@link #setRemoteURI} says otherwise. */
    public WeirConnectionFactory() {
        // Qpid JMS would otherwise not hear that a transacted or a non-persistent send was refused.
        super.setForceSyncSend(true);
        // A producer for another client's temporary queue would otherwise make every reconnection fail.
        super.setCloseLinksThatFailOnReconnect(true);
    }

    /**
     * Makes a factory for a broker.
     *
     * @param uri an {@code amqp:} or {@code amqps:} URI, or several inside {@code failover:(...)}
     */
    public WeirConnectionFactory(String uri) {
        this();
        super.setRemoteURI(uri);
    }

    /**
     * Makes a factory that logs in.
     *
     * @param username the User's login
     * @param password its password
     * @param uri as for {@link #WeirConnectionFactory(String)}
     */
    public WeirConnectionFactory(String username, String password, String uri) {
        this(uri);
        super.setUsername(username);
        super.setPassword(password);
    }

    /**
     * Returns the file of the authorities to trust.
     *
     * @return its path, or null
     */
    public String getCaFile() {
        return caFile;
    }

    /**
     * Trusts the authorities in a PEM file, such as the {@code ca.crt} of a User's Secret. The file is read for each
     * connection and reconnection, so a renewed one takes effect. In a URI this is {@code jms.caFile}.
     *
     * @param caFile its path, or null for the JVM's own authorities
     */
    public void setCaFile(String caFile) {
        this.caFile = caFile;
    }

    /**
     * Returns the file of the token to log in with.
     *
     * @return its path, or null
     */
    public String getTokenFile() {
        return tokenFile;
    }

    /**
     * Logs in with the token in a file, such as a ServiceAccount's projected token, in place of a password. The file is
     * read for each connection and reconnection, so a rotated token takes effect. In a URI this is {@code jms.tokenFile}.
     *
     * @param tokenFile its path, or null to log in with the password
     */
    public void setTokenFile(String tokenFile) {
        this.tokenFile = tokenFile;
    }

    /**
     * Returns the ConnectionFactory resource that connections ask for.
     *
     * @return its name, or null
     */
    public String getResourceName() {
        return resourceName;
    }

    /**
     * Asks for the limits and settings of a ConnectionFactory resource in the User's namespace. A User that names a
     * factory of its own is bound by that one instead. In a URI this is {@code jms.resourceName}.
     *
     * @param resourceName its name, or null for the Broker's default
     */
    public void setResourceName(String resourceName) {
        this.resourceName = resourceName;
    }

    @Override
    public Connection createConnection(String username, String password) throws JMSException {
        return open(username, password, Domain.ANY);
    }

    @Override
    public QueueConnection createQueueConnection(String username, String password) throws JMSException {
        return open(username, password, Domain.QUEUES);
    }

    @Override
    public TopicConnection createTopicConnection(String username, String password) throws JMSException {
        return open(username, password, Domain.TOPICS);
    }

    @Override
    public XAConnection createXAConnection() throws JMSException {
        return createXAConnection(getUsername(), getPassword());
    }

    @Override
    public XAConnection createXAConnection(String username, String password) throws JMSException {
        return open(username, password, Domain.ANY);
    }

    @Override
    public XAQueueConnection createXAQueueConnection() throws JMSException {
        return createXAQueueConnection(getUsername(), getPassword());
    }

    @Override
    public XAQueueConnection createXAQueueConnection(String username, String password) throws JMSException {
        return open(username, password, Domain.QUEUES);
    }

    @Override
    public XATopicConnection createXATopicConnection() throws JMSException {
        return createXATopicConnection(getUsername(), getPassword());
    }

    @Override
    public XATopicConnection createXATopicConnection(String username, String password) throws JMSException {
        return open(username, password, Domain.TOPICS);
    }

    @Override
    public XAJMSContext createXAContext() {
        return createXAContext(getUsername(), getPassword());
    }

    @Override
    public WeirXaContext createXAContext(String username, String password) {
        try {
            return new WeirXaContext(open(username, password, Domain.ANY));
        } catch (JMSException failure) {
            throw JmsExceptionSupport.createRuntimeException(failure);
        }
    }

    /**
     * Asks the broker for a queue or a topic.
     *
     * @param name its address, an alias, or the name of its resource
     * @return the destination
     * @throws JMSException if there is none, or the broker cannot be asked
     */
    public Destination lookUpDestination(String name) throws JMSException {
        Object found = lookUp(name);
        if (!(found instanceof Destination)) {
            throw new InvalidDestinationException("No queue or topic has the name " + name);
        }
        return (Destination) found;
    }

    /** Returns a destination, the name of a ConnectionFactory resource, or null. It connects only for as long as it asks. */
    Object lookUp(String name) throws JMSException {
        JmsConnectionInfo info = configureConnectionInfo(getUsername(), getPassword());
        // The application's own connection may hold the client id that the URI gives.
        info.setClientId(info.getId().toString(), false);
        try (WeirConnection connection = open(info, Domain.ANY)) {
            Answer answer = connection.requests().ask(new Request("look-up").with("name", name));
            if (answer.is(Answer.NOT_FOUND)) {
                return null;
            }
            List<String> found = answer.values();
            switch (found.get(0)) {
                case "queue":
                    return new JmsQueue(found.get(1));
                case "topic":
                    return new JmsTopic(found.get(1));
                default:
                    return found.get(1);
            }
        }
    }

    private WeirConnection open(String username, String password, Domain domain) throws JMSException {
        return open(configureConnectionInfo(username, password), domain);
    }

    private WeirConnection open(JmsConnectionInfo info, Domain domain) throws JMSException {
        Map<String, Object> properties = new HashMap<>();
        properties.put("weir:jms", true);
        if (resourceName != null) {
            properties.put("weir:factory", resourceName);
        }
        info.getExtensionMap().putIfAbsent(JmsConnectionExtensions.SSL_CONTEXT, (any, uri) -> Trust.of(uri, caFile));
        if (tokenFile != null) {
            TokenFile.logInWith(tokenFile, info);
        }
        info.getExtensionMap().merge(
                JmsConnectionExtensions.AMQP_OPEN_PROPERTIES,
                (any, uri) -> properties,
                (own, ours) -> (connection, uri) -> merged(own.apply(connection, uri), properties));

        WeirConnection connection;
        try {
            URI uri = Reconnection.of(new URI(getRemoteURI()), tokenFile != null);
            connection = new WeirConnection(info, createProvider(uri), domain);
        } catch (Exception failure) {
            throw JmsExceptionSupport.create(failure);
        }
        try {
            connection.setExceptionListener(getExceptionListener());
            connection.dial();
            return connection;
        } catch (JMSException failure) {
            connection.close();
            throw failure;
        }
    }

    private static Map<Object, Object> merged(Object own, Map<String, Object> ours) {
        Map<Object, Object> all = new HashMap<>(ours);
        if (own != null) {
            all.putAll((Map<?, ?>) own);
        }
        return all;
    }
}
