package dev.weir.jms.selector;

import static dev.weir.jms.harness.Client.Option.delay;
import static dev.weir.jms.harness.Client.Option.deliveryMode;
import static dev.weir.jms.harness.Client.Option.group;
import static dev.weir.jms.harness.Client.Option.priority;
import static dev.weir.jms.harness.Client.Option.property;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.drain;
import static dev.weir.jms.harness.Receiving.expect;
import static jakarta.jms.DeliveryMode.NON_PERSISTENT;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.Destination;
import jakarta.jms.InvalidSelectorException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.qpid.protonj2.client.Sender;
import org.apache.qpid.protonj2.types.Binary;
import org.apache.qpid.protonj2.types.Symbol;
import org.apache.qpid.protonj2.types.UnsignedByte;
import org.apache.qpid.protonj2.types.UnsignedInteger;
import org.apache.qpid.protonj2.types.UnsignedLong;
import org.apache.qpid.protonj2.types.UnsignedShort;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class SelectorTest extends BrokerTest {
    private static final String UNCHECKED = "jms.validateSelector=false";

    @BeforeEach
    void declare() throws IOException {
        start(queue("orders"), topic("prices"));
    }

    @Test
    void queueKeepsWhatASelectorPassesOver() throws JMSException {
        Client client = client();
        client.send(ORDERS, "us 1", property("region", "us"));
        client.send(ORDERS, "eu 1", property("region", "eu"));
        MessageConsumer europe = client.session.createConsumer(ORDERS, "region = 'eu'");
        expect(europe, "eu 1");
        client.send(ORDERS, "nowhere");
        client.send(ORDERS, "eu 2", property("region", "eu"));
        expect(europe, "eu 2");
        assertThat(client.drain(ORDERS)).containsExactly("us 1", "nowhere");
    }

    @Test
    void selectorSeesAMessageThatComesBackOrFallsDueBehindIt() throws JMSException {
        Client client = client();
        client.send(ORDERS, "rolled back");
        Client worker = transacted(NO_PREFETCH);
        expect(worker.consumer(ORDERS), "rolled back");
        client.send(ORDERS, "first try");
        MessageConsumer retries = client.session.createConsumer(ORDERS, "JMSXDeliveryCount > 1 OR late");
        assertThat(drain(retries)).isEmpty();
        worker.session.rollback();
        expect(retries, "rolled back");

        client.send(ORDERS, "due", property("late", true), delay(200));
        client.send(ORDERS, "passed over");
        expect(retries, "due");
    }

    @Test
    void headersAreSelectableByTheirJmsNames() throws JMSException {
        Client client = client("jms.forceSyncSend=true");
        client.send(ORDERS, "plain", deliveryMode(NON_PERSISTENT), (producer, message) -> {
            producer.setDisableMessageID(true);
            producer.setDisableMessageTimestamp(true);
        });
        Message full = client().send(ORDERS, "full", priority(7), group("a"), (producer, message) -> {
            message.setJMSType("purchase");
            message.setJMSCorrelationID("request-1");
            message.setIntProperty("JMSXGroupSeq", 3);
        });
        assertSelects("full", "JMSDeliveryMode = 'PERSISTENT'", "JMSPriority = 7", "JMSType = 'purchase'");
        assertSelects("full", "JMSMessageID = '" + full.getJMSMessageID() + "'", "JMSCorrelationID = 'request-1'");
        assertSelects("full", "JMSTimestamp = " + full.getJMSTimestamp(), "JMSXGroupID = 'a'", "JMSXGroupSeq = 3");
        assertSelects("plain", "JMSDeliveryMode = 'NON_PERSISTENT'", "JMSPriority = 4", "JMSTimestamp = 0");
        assertSelects("plain", "JMSMessageID IS NULL", "JMSCorrelationID IS NULL AND JMSXDeliveryCount = 1");
    }

    @Test
    void everyFormOfAmqpIdIsSelectableAsJmsShowsIt() throws Exception {
        List<Object> ids = List.of(
                "bare", "ID:prefixed", "ID:AMQP_ULONG:7", "ID:AMQP_NO_PREFIX:x", "ID:AMQP_STRING:x",
                new UUID(0xabcdef, -2), UnsignedLong.valueOf(7), new Binary(new byte[] {0x0a, (byte) 0xff}));
        Sender sender = amqp(null).openSender("orders");
        for (Object id : ids) {
            sender.send(amqpMessage(id.toString()).messageId(id).correlationId(id));
        }
        admin().awaitStored("orders", ids.size());
        Client reader = client(CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = reader.consumer(ORDERS);
        Map<String, List<String>> selectors = new HashMap<>();
        for (Object id : ids) {
            Message seen = expect(consumer, id.toString());
            selectors.put(id.toString(), List.of(
                    "JMSMessageID = '" + seen.getJMSMessageID() + "'",
                    "JMSCorrelationID = '" + seen.getJMSCorrelationID() + "'"));
        }
        reader.close();
        admin().awaitFigure("orders", "/states/visible", ids.size());
        for (var entry : selectors.entrySet()) {
            assertSelects(entry.getKey(), entry.getValue().toArray(String[]::new));
        }
    }

    @Test
    void amqpOnlyTypesAreNumbersStringsOrMerelyPresent() throws Exception {
        amqp(null).openSender("orders").send(amqpMessage("amqp")
                .priority((byte) 100)
                .property("ubyte", UnsignedByte.valueOf((byte) 200))
                .property("ushort", UnsignedShort.valueOf((short) 60_000))
                .property("uint", UnsignedInteger.valueOf(4_000_000_000L))
                .property("ulong", UnsignedLong.valueOf(5))
                .property("symbol", Symbol.valueOf("name"))
                .property("bytes", new Binary(new byte[] {1})));
        admin().awaitStored("orders", 1);
        assertSelects("amqp", "ubyte = 200", "ushort = 60000", "uint = 4000000000", "ulong = 5", "symbol = 'name'");
        assertSelects("amqp", "bytes IS NOT NULL AND NOT (bytes = 1)", "JMSPriority = 9");
    }

    /** The cases that {@link SelectorAgreementTest} leaves out, because Artemis departs from the standard in them. */
    @Test
    void standardDecidesWhereOtherBrokersDiffer() throws JMSException {
        client().send(ORDERS, "order", property("seven", 7), property("a", "a"), property("b", "b"),
                property("tiny", (byte) 2));
        assertSelects("order", "seven > tiny", "seven * 1000000000 = 7000000000");
        assertThat(client().browse(ORDERS, "seven <> absent OR NOT (seven = absent) OR absent = absent")).isEmpty();
        assertSelects("order", "seven / 2 = 3", "NOT (a <> 7)", "NOT (a < b)", "NOT seven = 8");
        assertThat(client().browse(ORDERS, "seven NOT IN ('a') OR seven NOT LIKE 'a' OR seven <> 'a'")).isEmpty();
    }

    @Test
    void badSelectorIsRefusedWithItsPosition() throws JMSException {
        assertThatThrownBy(() -> client().session.createConsumer(ORDERS, "region = = 'eu'"))
                .isInstanceOf(InvalidSelectorException.class);
        Client client = client(UNCHECKED);
        for (Destination destination : List.of(ORDERS, PRICES)) {
            assertThatThrownBy(() -> client.session.createConsumer(destination, "region = = 'eu'"))
                    .isExactlyInstanceOf(JMSException.class)
                    .hasMessage("invalid selector at position 10: expected a value, found ="
                            + " [condition = amqp:invalid-field]");
        }
        admin().awaitFigure("prices", "/subscriptions", 0);
    }

    @Test
    void selectorMayBeLongAndDeepUpToItsLimits() throws JMSException {
        Client client = client(UNCHECKED);
        client.send(ORDERS, "order", property("n", 1));
        assertThat(client.browse(ORDERS, "n = 0 OR ".repeat(7000) + "n = 1")).containsExactly("order");
        assertThat(client.browse(ORDERS, "(".repeat(100) + "n = 1" + ")".repeat(100))).containsExactly("order");
        assertThatThrownBy(() -> client.browse(ORDERS, "n = 0 OR ".repeat(7300) + "n = 1"))
                .hasMessageContaining("longer than 65536 bytes");
        assertThatThrownBy(() -> client.browse(ORDERS, "(".repeat(30_000)))
                .hasMessageContaining("nested more than 100 deep");
    }

    private void assertSelects(String text, String... selectors) throws JMSException {
        try (Client client = client()) {
            for (String selector : selectors) {
                assertThat(client.browse(ORDERS, selector)).as(selector).containsExactly(text);
            }
        }
    }
}
