package dev.weir.jms.interop;

import static dev.weir.jms.harness.Client.Option.priority;
import static dev.weir.jms.harness.Receiving.next;
import static jakarta.jms.DeliveryMode.PERSISTENT;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.Client;
import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.qpid.jms.JmsQueue;

/**
 * One message of each JMS body type, each with every property type and header. Every peer has its own copy of these
 * values, written in its own types, and both checks what JMS sends and sends what JMS checks.
 */
final class Samples {
    /** In the order sent. A sample's kind is its JMSType. */
    static final List<String> KINDS = List.of("text", "bytes", "large", "map", "stream", "object", "empty");

    static final String TEXT = "grüße 🦀";
    static final byte[] BYTES = counting(256);
    /** Over both the frame size and the size from which the broker streams a body through disk. */
    static final byte[] LARGE = counting(700_000);
    static final Map<String, Object> PROPERTIES = properties();
    /** What maps and streams can hold: the property types, then char and bytes. */
    static final Map<String, Object> ENTRIES = entries(true);
    /** go-amqp cannot decode a char. */
    static final Map<String, Object> ENTRIES_WITHOUT_CHAR = entries(false);

    private Samples() {}

    static void send(Client client, Queue queue, Map<String, Object> entries) throws JMSException {
        for (String kind : KINDS) {
            Message message = body(client.session, kind, entries);
            message.setJMSType(kind);
            message.setJMSCorrelationID("request-1");
            message.setJMSReplyTo(new JmsQueue("replies"));
            message.setStringProperty("JMSXGroupID", kind);
            message.setIntProperty("JMSXGroupSeq", 3);
            for (var entry : PROPERTIES.entrySet()) {
                message.setObjectProperty(entry.getKey(), entry.getValue());
            }
            client.send(queue, message, priority(7));
        }
    }

    static void check(MessageConsumer consumer, Map<String, Object> entries) throws JMSException {
        for (String kind : KINDS) {
            Message message = next(consumer);
            assertThat(message.getJMSType()).isEqualTo(kind);
            assertThat(message.getJMSCorrelationID()).isEqualTo("request-1");
            assertThat(message.getJMSReplyTo()).isEqualTo(new JmsQueue("replies"));
            assertThat(message.getJMSPriority()).isEqualTo(7);
            assertThat(message.getJMSDeliveryMode()).isEqualTo(PERSISTENT);
            assertThat(message.getStringProperty("JMSXGroupID")).isEqualTo(kind);
            assertThat(message.getIntProperty("JMSXGroupSeq")).isEqualTo(3);
            for (var entry : PROPERTIES.entrySet()) {
                assertThat(message.propertyExists(entry.getKey())).as(entry.getKey()).isTrue();
                assertThat(message.getObjectProperty(entry.getKey())).as(entry.getKey()).isEqualTo(entry.getValue());
            }
            checkBody(message, kind, entries);
        }
    }

    private static Message body(Session session, String kind, Map<String, Object> entries) throws JMSException {
        switch (kind) {
            case "text":
                return session.createTextMessage(TEXT);
            case "bytes", "large":
                BytesMessage bytes = session.createBytesMessage();
                bytes.writeBytes(kind.equals("large") ? LARGE : BYTES);
                return bytes;
            case "map":
                MapMessage map = session.createMapMessage();
                for (var entry : entries.entrySet()) {
                    map.setObject(entry.getKey(), entry.getValue());
                }
                return map;
            case "stream":
                StreamMessage stream = session.createStreamMessage();
                for (Object value : entries.values()) {
                    stream.writeObject(value);
                }
                return stream;
            case "object":
                return session.createObjectMessage("hello");
            default:
                return session.createMessage();
        }
    }

    private static void checkBody(Message message, String kind, Map<String, Object> entries) throws JMSException {
        switch (kind) {
            case "text" -> assertThat(((TextMessage) message).getText()).isEqualTo(TEXT);
            case "bytes" -> assertThat(((BytesMessage) message).getBody(byte[].class)).isEqualTo(BYTES);
            case "large" -> assertThat(((BytesMessage) message).getBody(byte[].class)).isEqualTo(LARGE);
            case "map" -> {
                for (var entry : entries.entrySet()) {
                    assertThat(((MapMessage) message).getObject(entry.getKey())).isEqualTo(entry.getValue());
                }
            }
            case "stream" -> {
                for (Object value : entries.values()) {
                    assertThat(((StreamMessage) message).readObject()).isEqualTo(value);
                }
            }
            case "object" -> assertThat(((ObjectMessage) message).getObject()).isEqualTo("hello");
            default -> assertThat(message.getBody(Object.class)).isNull();
        }
    }

    private static Map<String, Object> properties() {
        Map<String, Object> values = new LinkedHashMap<>();
        values.put("aBoolean", true);
        values.put("aByte", Byte.MIN_VALUE);
        values.put("aShort", Short.MIN_VALUE);
        values.put("anInt", Integer.MIN_VALUE);
        values.put("aLong", -(1L << 40));
        values.put("aFloat", 1.5f);
        values.put("aDouble", 0.1);
        values.put("aString", TEXT);
        values.put("aNull", null);
        return values;
    }

    private static Map<String, Object> entries(boolean withChar) {
        Map<String, Object> values = properties();
        // protonj2 cannot encode a null in a list.
        values.remove("aNull");
        if (withChar) {
            values.put("aChar", 'é');
        }
        values.put("someBytes", BYTES);
        return values;
    }

    private static byte[] counting(int length) {
        byte[] bytes = new byte[length];
        for (int at = 0; at < length; at++) {
            bytes[at] = (byte) at;
        }
        return bytes;
    }
}
