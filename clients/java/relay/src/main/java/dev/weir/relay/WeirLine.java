package dev.weir.relay;

import dev.weir.jms.WeirConnectionFactory;
import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.qpid.jms.JmsConnectionExtensions;
import org.apache.qpid.jms.JmsQueue;
import org.apache.qpid.jms.JmsTopic;

/** A connection to the broker that runs the Bridge. */
final class WeirLine extends Line {
    private static final JmsQueue REQUESTS = new JmsQueue("$temporary/weir/requests");
    /** The answer to a request comes as the description of a rejection, which Qpid JMS ends with this. */
    private static final String END_OF_VALUE = ". [condition = weir:value]";
    private static final long TIMEOUT_MS = 60_000;
    private static Path authorityFile;

    final Envelopes envelopes;
    private final boolean isTopic;
    private Session requestSession;
    private MessageProducer requests;

    private WeirLine(Connection connection, Envelopes envelopes, boolean isTopic) {
        super(connection);
        this.envelopes = envelopes;
        this.isTopic = isTopic;
    }

    /** A connection only for {@link #ask}. */
    static WeirLine forRequests(Settings settings) throws JMSException {
        return new WeirLine(factory(settings).createConnection(), null, false);
    }

    /** With {@code dropsRepeats}, the broker does not store a message whose id has come before. */
    static WeirLine forMessages(Settings settings, Settings end, boolean dropsRepeats) throws JMSException {
        WeirConnectionFactory factory = factory(settings);
        Map<String, Object> properties =
                Map.of("weir:relay", dropsRepeats ? "deduplicate:" + origin(settings) : "in-order");
        factory.setExtension(JmsConnectionExtensions.AMQP_OPEN_PROPERTIES.toString(), (connection, uri) -> properties);
        Envelopes envelopes = new Envelopes();
        factory.setTracer(envelopes);
        factory.setValidatePropertyNames(false);
        factory.setLocalMessageExpiry(false);
        return new WeirLine(factory.createConnection(), envelopes, end.is("kind", "Topic"));
    }

    /** Two queues may hold copies of one message, so ids are remembered for each source apart. */
    private static UUID origin(Settings settings) {
        return Digests.of(settings.text("source.address").getBytes(StandardCharsets.UTF_8));
    }

    private static WeirConnectionFactory factory(Settings settings) {
        Settings broker = settings.part("broker");
        // A client that reconnected by itself could let a message pass one that has been refused.
        String url = "failover:(" + broker.text("url") + ")"
                + "?failover.maxReconnectAttempts=0&failover.startupMaxReconnectAttempts=1";
        WeirConnectionFactory factory = new WeirConnectionFactory(broker.text("username"), broker.text("password"), url);
        factory.setRequestTimeout(TIMEOUT_MS);
        factory.setSendTimeout(TIMEOUT_MS);
        if (broker.text("authority") != null) {
            factory.setCaFile(authorityFile(broker.text("authority")).toString());
        }
        return factory;
    }

    private static synchronized Path authorityFile(String pem) {
        try {
            if (authorityFile == null) {
                authorityFile = Files.writeString(Files.createTempFile("weir-", ".crt"), pem);
            }
            return authorityFile;
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    @Override
    Destination find(String name) {
        return isTopic ? new JmsTopic(name) : new JmsQueue(name);
    }

    /** Makes a request of the broker, and returns the lines of its answer. */
    List<String> ask(String name, Map<String, Object> fields) throws JMSException {
        if (requests == null) {
            requestSession = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            requests = requestSession.createProducer(REQUESTS);
        }
        Message request = requestSession.createMessage();
        request.setStringProperty("request", name);
        for (Map.Entry<String, Object> field : fields.entrySet()) {
            request.setObjectProperty(field.getKey(), field.getValue());
        }
        try {
            requests.send(request);
            return List.of();
        } catch (JMSException rejection) {
            String text = String.valueOf(rejection.getMessage());
            if (!text.endsWith(END_OF_VALUE)) {
                throw rejection;
            }
            return List.of(text.substring(0, text.length() - END_OF_VALUE.length()).lines().toArray(String[]::new));
        }
    }
}
