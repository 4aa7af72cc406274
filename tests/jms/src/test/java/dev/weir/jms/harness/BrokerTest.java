package dev.weir.jms.harness;

import static dev.weir.jms.harness.Waiting.PATIENCE;

import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.TimeUnit;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.JmsQueue;
import org.apache.qpid.jms.JmsTopic;
import org.apache.qpid.protonj2.client.ConnectionOptions;
import org.apache.qpid.protonj2.client.exceptions.ClientException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.extension.AfterTestExecutionCallback;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.io.TempDir;

/** Gives each test a broker of its own, and closes whatever the test opened. */
public abstract class BrokerTest {
    protected static final Queue ORDERS = new JmsQueue("orders");
    protected static final Queue INVOICES = new JmsQueue("invoices");
    protected static final Queue FAILED = new JmsQueue("failed");
    protected static final Topic PRICES = new JmsTopic("prices");

    /** Leaves messages at the broker until {@code receive} asks for one. */
    protected static final String NO_PREFETCH = "jms.prefetchPolicy.all=0";
    /** Stops the client from hiding an expired message that the broker should have kept back. */
    protected static final String NO_LOCAL_EXPIRY = "jms.localMessageExpiry=false";
    protected static final long HOUR = TimeUnit.HOURS.toMillis(1);

    @TempDir
    protected Path folder;
    protected Broker broker;
    private final Deque<AutoCloseable> opened = new ConcurrentLinkedDeque<>();

    @RegisterExtension
    final AfterTestExecutionCallback showLogOnFailure = context -> {
        if (context.getExecutionException().isPresent() && broker != null) {
            System.err.printf("The broker's log in %s:%n%s%n", context.getDisplayName(), broker.log());
        }
    };

    protected BrokerTest() {}

    protected void start(String... resources) throws IOException {
        broker = new Broker(folder, resources);
        broker.start();
    }

    protected AdminApi admin() {
        return broker.admin();
    }

    /** Each option is a Qpid JMS URL option, such as {@code jms.clientID=a}. */
    protected Client client(String... options) throws JMSException {
        return client(Session.AUTO_ACKNOWLEDGE, options);
    }

    protected Client transacted(String... options) throws JMSException {
        return client(Session.SESSION_TRANSACTED, options);
    }

    protected Client client(int sessionMode, String... options) throws JMSException {
        return clientAt(broker.url(), sessionMode, options);
    }

    protected Client clientAt(String url, int sessionMode, String... options) throws JMSException {
        Connection connection = closeLater(connectionFactory(url, options).createConnection());
        return new Client(connection, sessionMode);
    }

    protected static JmsConnectionFactory connectionFactory(String url, String... options) {
        JmsConnectionFactory factory = new JmsConnectionFactory(withOptions(url, options));
        factory.setConnectTimeout(PATIENCE.toMillis());
        factory.setRequestTimeout(PATIENCE.toMillis());
        factory.setSendTimeout(PATIENCE.toMillis());
        return factory;
    }

    protected static String withOptions(String url, String... options) {
        return options.length == 0 ? url : url + "?" + String.join("&", options);
    }

    protected static String as(String user) {
        return "jms.username=" + user + "&jms.password=" + Manifests.password(user);
    }

    /** A protonj2 connection, for what JMS cannot say. {@code user} may be null. */
    protected org.apache.qpid.protonj2.client.Connection amqp(String user) throws ClientException {
        ConnectionOptions options = new ConnectionOptions()
                .openTimeout(PATIENCE.toMillis())
                .sendTimeout(PATIENCE.toMillis())
                .requestTimeout(PATIENCE.toMillis());
        if (user != null) {
            options.user(user).password(Manifests.password(user));
        }
        return closeLater(org.apache.qpid.protonj2.client.Client.create()).connect("127.0.0.1", broker.port(), options);
    }

    protected static org.apache.qpid.protonj2.client.Message<String> amqpMessage(String text) {
        return org.apache.qpid.protonj2.client.Message.create(text);
    }

    protected Relay relay() throws IOException {
        return closeLater(new Relay(broker::port));
    }

    /** Ends the connections through the relay, by a "crash", a "stop" or a "cut". */
    protected void inflict(String fault, Relay relay) throws IOException, InterruptedException {
        switch (fault) {
            case "crash" -> broker.crashAndRestart();
            case "stop" -> {
                broker.stop();
                broker.start();
            }
            default -> relay.cut();
        }
    }

    protected <T extends AutoCloseable> T closeLater(T resource) {
        opened.push(resource);
        return resource;
    }

    @AfterEach
    void closeEverything() throws Exception {
        try {
            for (AutoCloseable resource : opened) {
                resource.close();
            }
        } finally {
            if (broker != null) {
                broker.close();
            }
        }
    }
}
