package dev.weir.jms.harness;

import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A started JMS connection with one session. */
public final class Client implements AutoCloseable {
    public final Connection connection;
    public final Session session;
    private final Map<Destination, MessageProducer> producers = new HashMap<>();

    /** Sets up one send. */
    public interface Option {
        void apply(MessageProducer producer, Message message) throws JMSException;

        static Option priority(int priority) {
            return (producer, message) -> producer.setPriority(priority);
        }

        static Option timeToLive(long milliseconds) {
            return (producer, message) -> producer.setTimeToLive(milliseconds);
        }

        static Option delay(long milliseconds) {
            return (producer, message) -> producer.setDeliveryDelay(milliseconds);
        }

        static Option deliveryMode(int mode) {
            return (producer, message) -> producer.setDeliveryMode(mode);
        }

        static Option property(String name, Object value) {
            return (producer, message) -> message.setObjectProperty(name, value);
        }

        static Option group(String id) {
            return property("JMSXGroupID", id);
        }
    }

    public Client(Connection connection, int sessionMode) throws JMSException {
        this.connection = connection;
        session = connection.createSession(sessionMode);
        connection.start();
    }

    public Message send(Destination destination, String text, Option... options) throws JMSException {
        return send(destination, session.createTextMessage(text), options);
    }

    public Message send(Destination destination, Message message, Option... options) throws JMSException {
        MessageProducer producer = producer(destination);
        for (Option option : options) {
            option.apply(producer, message);
        }
        producer.send(message);
        return message;
    }

    public void sendAll(Destination destination, List<String> texts) throws JMSException {
        for (String text : texts) {
            send(destination, text);
        }
    }

    /** This client's one producer for the destination, with default settings. */
    public MessageProducer producer(Destination destination) throws JMSException {
        if (!producers.containsKey(destination)) {
            producers.put(destination, session.createProducer(destination));
        }
        MessageProducer producer = producers.get(destination);
        producer.setPriority(Message.DEFAULT_PRIORITY);
        producer.setTimeToLive(Message.DEFAULT_TIME_TO_LIVE);
        producer.setDeliveryDelay(Message.DEFAULT_DELIVERY_DELAY);
        producer.setDeliveryMode(Message.DEFAULT_DELIVERY_MODE);
        return producer;
    }

    public MessageConsumer consumer(Destination destination) throws JMSException {
        return session.createConsumer(destination);
    }

    /** Consumes what the queue has to give now. */
    public List<String> drain(Queue queue) throws JMSException {
        try (MessageConsumer consumer = consumer(queue)) {
            return Receiving.drain(consumer);
        }
    }

    public List<String> browse(Queue queue, String selector) throws JMSException {
        List<String> texts = new ArrayList<>();
        try (QueueBrowser browser = session.createBrowser(queue, selector)) {
            for (Enumeration<?> messages = browser.getEnumeration(); messages.hasMoreElements();) {
                texts.add(((Message) messages.nextElement()).getBody(String.class));
            }
        }
        return texts;
    }

    @Override
    public void close() throws JMSException {
        connection.close();
    }
}
