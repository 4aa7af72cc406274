package dev.weir.jms.interop;

import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Waiting.PATIENCE;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.BrokerTest;
import jakarta.jms.JMSException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.qpid.protonj2.client.AdvancedMessage;
import org.apache.qpid.protonj2.client.Receiver;
import org.apache.qpid.protonj2.client.Sender;
import org.apache.qpid.protonj2.client.exceptions.ClientException;
import org.apache.qpid.protonj2.types.Binary;
import org.apache.qpid.protonj2.types.messaging.AmqpSequence;
import org.apache.qpid.protonj2.types.messaging.AmqpValue;
import org.apache.qpid.protonj2.types.messaging.Data;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** JMS sends the {@link Samples} to orders. A peer checks them, and sends its own to invoices for JMS to check. */
class InteropTest extends BrokerTest {
    private static final String JAVA_OBJECT = "application/x-java-serialized-object";
    private static final byte[] SERIALIZED_HELLO = HexFormat.of().parseHex("aced000574000568656c6c6f");

    private Peers peers;

    @BeforeEach
    void startBroker() throws Exception {
        start(queue("orders"), queue("invoices"));
        peers = new Peers(folder, broker.port());
    }

    @Test
    void jmsReadsItsOwnSamplesAfterACrash() throws Exception {
        Samples.send(client(), ORDERS, Samples.ENTRIES);
        broker.crashAndRestart();
        Samples.check(client().consumer(ORDERS), Samples.ENTRIES);
    }

    @Test
    void qpidProtonExchangesEveryTypeWithJms() throws Exception {
        Samples.send(client(), ORDERS, Samples.ENTRIES);
        Peers.finish(peers.proton("proton_peer.py"));
        checkInJms(Samples.ENTRIES);
    }

    @Test
    void rheaExchangesEveryTypeWithJms() throws Exception {
        Samples.send(client(), ORDERS, Samples.ENTRIES);
        Peers.finish(peers.rhea("rhea-peer.js"));
        checkInJms(Samples.ENTRIES);
    }

    @Test
    void goAmqpExchangesEveryTypeThatItHasWithJms() throws Exception {
        Samples.send(client(), ORDERS, Samples.ENTRIES_WITHOUT_CHAR);
        Peers.finish(peers.goAmqp("samples"));
        checkInJms(Samples.ENTRIES_WITHOUT_CHAR);
    }

    @Test
    void protonj2ExchangesEveryTypeWithJms() throws Exception {
        Samples.send(client(), ORDERS, Samples.ENTRIES);
        var connection = amqp(null);
        Receiver receiver = connection.openReceiver("orders");
        Sender sender = connection.openSender("invoices");
        for (String kind : Samples.KINDS) {
            AdvancedMessage<Object> sample = protonj2Sample(kind);
            var received = receiver.receive(PATIENCE.toMillis(), MILLISECONDS).message();
            assertThat(comparable(received)).containsExactlyElementsOf(comparable(sample));
            sender.send(sample).awaitAccepted(PATIENCE.toMillis(), MILLISECONDS);
        }
        checkInJms(Samples.ENTRIES);
    }

    private void checkInJms(Map<String, Object> entries) throws JMSException {
        admin().awaitStored("orders", 0);
        String everyProperty = "aBoolean AND aByte = -128 AND aShort = -32768 AND anInt = -2147483648"
                + " AND aLong = -1099511627776 AND aFloat = 1.5 AND aDouble = 0.1 AND aString LIKE 'gr__e _'"
                + " AND aNull IS NULL";
        Samples.check(client().session.createConsumer(INVOICES, everyProperty), entries);
    }

    private static AdvancedMessage<Object> protonj2Sample(String kind) throws ClientException {
        AdvancedMessage<Object> message = AdvancedMessage.create();
        message.durable(true).priority((byte) 7).subject(kind).correlationId("request-1").replyTo("replies");
        message.groupId(kind).groupSequence(3);
        for (var entry : Samples.PROPERTIES.entrySet()) {
            message.property(entry.getKey(), entry.getValue());
        }
        Map<String, Object> entries = new LinkedHashMap<>(Samples.ENTRIES);
        entries.put("someBytes", new Binary(Samples.BYTES));
        // Without this annotation Qpid JMS shows a map or a list as an ObjectMessage.
        switch (kind) {
            case "map" -> message.annotation("x-opt-jms-msg-type", (byte) 2);
            case "stream" -> message.annotation("x-opt-jms-msg-type", (byte) 4);
            case "object" -> message.contentType(JAVA_OBJECT);
            default -> { }
        }
        return message.addBodySection(switch (kind) {
            case "text" -> new AmqpValue<>(Samples.TEXT);
            case "bytes" -> new Data(Samples.BYTES);
            case "large" -> new Data(Samples.LARGE);
            case "map" -> new AmqpValue<>(entries);
            case "stream" -> new AmqpSequence<>(new ArrayList<>(entries.values()));
            case "object" -> new Data(SERIALIZED_HELLO);
            default -> new AmqpValue<>(null);
        });
    }

    private static List<Object> comparable(org.apache.qpid.protonj2.client.Message<?> message) throws ClientException {
        Map<String, Object> properties = new HashMap<>();
        message.forEachProperty(properties::put);
        return Arrays.asList(
                message.durable(), message.priority(), message.subject(), message.correlationId(), message.replyTo(),
                message.groupId(), message.groupSequence(), properties, message.body());
    }
}
