package dev.weir.jms;

import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.QueueReceiver;
import jakarta.jms.QueueSender;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import jakarta.jms.Topic;
import jakarta.jms.TopicPublisher;
import jakarta.jms.TopicSubscriber;
import org.apache.qpid.jms.JmsSession;
import org.apache.qpid.jms.meta.JmsSessionId;

/** Brings a session's many ways to make a consumer down to one, and keeps the session within its {@link Domain}. */
abstract class DomainSession extends JmsSession {
    private final Domain domain;

    DomainSession(WeirConnection connection, JmsSessionId id, int mode, Domain domain) throws JMSException {
        super(connection, id, mode);
        this.domain = domain;
    }

    /** Makes a consumer that has no credit yet. */
    abstract WeirConsumer attach(Source source) throws JMSException;

    WeirConnection connection() {
        return (WeirConnection) getConnection();
    }

    private WeirConsumer consume(Source source) throws JMSException {
        domain.require(Domain.of(source.destination()));
        WeirConsumer consumer = attach(source);
        consumer.init();
        return consumer;
    }

    @Override
    public MessageConsumer createConsumer(Destination destination, String selector, boolean noLocal)
            throws JMSException {
        return consume(Source.of(destination, selector).noLocal(noLocal));
    }

    @Override
    public QueueReceiver createReceiver(Queue queue) throws JMSException {
        return createReceiver(queue, null);
    }

    @Override
    public QueueReceiver createReceiver(Queue queue, String selector) throws JMSException {
        return consume(Source.of(queue, selector));
    }

    @Override
    public TopicSubscriber createSubscriber(Topic topic, String selector, boolean noLocal) throws JMSException {
        return consume(Source.of(topic, selector).noLocal(noLocal));
    }

    @Override
    public TopicSubscriber createDurableSubscriber(Topic topic, String name, String selector, boolean noLocal)
            throws JMSException {
        checkClosed();
        checkDestination(topic);
        Source.requireClientId(connection());
        return consume(Source.of(topic, selector).named(name).durable().noLocal(noLocal));
    }

    @Override
    public MessageConsumer createSharedConsumer(Topic topic, String name, String selector) throws JMSException {
        return consume(Source.of(topic, selector).named(name).shared());
    }

    @Override
    public MessageConsumer createSharedDurableConsumer(Topic topic, String name, String selector) throws JMSException {
        return consume(Source.of(topic, selector).named(name).shared().durable());
    }

    @Override
    public MessageProducer createProducer(Destination destination) throws JMSException {
        domain.require(Domain.of(destination));
        return super.createProducer(destination);
    }

    @Override
    public QueueSender createSender(Queue queue) throws JMSException {
        domain.require(Domain.QUEUES);
        return super.createSender(queue);
    }

    @Override
    public TopicPublisher createPublisher(Topic topic) throws JMSException {
        domain.require(Domain.TOPICS);
        return super.createPublisher(topic);
    }

    @Override
    public QueueBrowser createBrowser(Queue queue, String selector) throws JMSException {
        domain.require(Domain.QUEUES);
        return super.createBrowser(queue, selector);
    }

    @Override
    public Queue createQueue(String name) throws JMSException {
        domain.require(Domain.QUEUES);
        return super.createQueue(name);
    }

    @Override
    public Topic createTopic(String name) throws JMSException {
        domain.require(Domain.TOPICS);
        return super.createTopic(name);
    }

    @Override
    public TemporaryQueue createTemporaryQueue() throws JMSException {
        domain.require(Domain.QUEUES);
        return super.createTemporaryQueue();
    }

    @Override
    public TemporaryTopic createTemporaryTopic() throws JMSException {
        domain.require(Domain.TOPICS);
        return super.createTemporaryTopic();
    }

    @Override
    public void unsubscribe(String name) throws JMSException {
        domain.require(Domain.TOPICS);
        super.unsubscribe(name);
    }
}
