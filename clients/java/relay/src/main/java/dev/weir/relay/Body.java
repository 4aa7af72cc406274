package dev.weir.relay;

import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageEOFException;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The body of a message, apart from any provider. */
final class Body {
    /** What an object is taken to weigh, since nothing tells its size. */
    private static final long OBJECT_BYTES = 64 << 10;

    private interface Writer {
        Message write(Session session) throws JMSException;
    }

    /** Roughly the memory that it takes. */
    final long bytes;
    private final Writer writer;

    private Body(long bytes, Writer writer) {
        this.bytes = bytes;
        this.writer = writer;
    }

    Message toMessage(Session session) throws JMSException {
        return writer.write(session);
    }

    static Body of(Message message, ObjectBodies objects) throws JMSException {
        if (message instanceof TextMessage) {
            String text = ((TextMessage) message).getText();
            return new Body(weight(text), session -> session.createTextMessage(text));
        }
        if (message instanceof BytesMessage) {
            return ofBytes((BytesMessage) message);
        }
        if (message instanceof MapMessage) {
            return ofMap((MapMessage) message);
        }
        if (message instanceof StreamMessage) {
            return ofStream((StreamMessage) message);
        }
        if (message instanceof ObjectMessage) {
            Serializable object = objects.read((ObjectMessage) message);
            return new Body(OBJECT_BYTES, session -> session.createObjectMessage(object));
        }
        return new Body(0, Session::createMessage);
    }

    private static Body ofBytes(BytesMessage message) throws JMSException {
        byte[] bytes = new byte[Math.toIntExact(message.getBodyLength())];
        if (bytes.length > 0) {
            message.readBytes(bytes);
        }
        return new Body(bytes.length, session -> {
            BytesMessage copy = session.createBytesMessage();
            copy.writeBytes(bytes);
            return copy;
        });
    }

    private static Body ofMap(MapMessage message) throws JMSException {
        Map<String, Object> entries = new LinkedHashMap<>();
        long bytes = 0;
        for (Object name : Collections.list((Enumeration<?>) message.getMapNames())) {
            Object value = Values.ofBody(message.getObject(name.toString()));
            entries.put(name.toString(), value);
            bytes += weight(name) + weight(value);
        }
        return new Body(bytes, session -> {
            MapMessage copy = session.createMapMessage();
            for (Map.Entry<String, Object> entry : entries.entrySet()) {
                copy.setObject(entry.getKey(), entry.getValue());
            }
            return copy;
        });
    }

    private static Body ofStream(StreamMessage message) throws JMSException {
        List<Object> items = new ArrayList<>();
        try {
            while (true) {
                items.add(Values.ofBody(message.readObject()));
            }
        } catch (MessageEOFException end) {
            // JMS has no other way to tell where a stream ends.
            return new Body(items.stream().mapToLong(Body::weight).sum(), session -> {
                StreamMessage copy = session.createStreamMessage();
                for (Object item : items) {
                    copy.writeObject(item);
                }
                return copy;
            });
        }
    }

    static long weight(Object value) {
        if (value instanceof byte[]) {
            return ((byte[]) value).length;
        }
        return value instanceof String ? ((String) value).length() : Long.BYTES;
    }
}
