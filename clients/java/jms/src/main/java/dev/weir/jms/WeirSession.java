package dev.weir.jms;

import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageListener;
import jakarta.jms.TransactionRolledBackException;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.qpid.jms.JmsDestination;
import org.apache.qpid.jms.JmsMessageConsumer;
import org.apache.qpid.jms.JmsTransactionContext;
import org.apache.qpid.jms.exceptions.JmsExceptionSupport;
import org.apache.qpid.jms.message.JmsMessageTransformation;
import org.apache.qpid.jms.meta.JmsProducerId;
import org.apache.qpid.jms.meta.JmsSessionId;
import org.apache.qpid.jms.provider.ProviderConstants.ACK_TYPE;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A session whose failed messages go back to the broker, which counts and delays them.
 *
 * <p>Qpid JMS replays messages from memory after {@code recover()}, so they never reach a redelivery limit. And its
 * rollback after a reconnection either keeps a prefetch that it has given back, or drops one that it has not.
 */
class WeirSession extends DomainSession {
    private static final Logger LOG = LoggerFactory.getLogger(WeirSession.class);

    private final Set<WeirConsumer> consumers = ConcurrentHashMap.newKeySet();
    /** What a ConnectionConsumer has received for {@link #run} to deliver. */
    private final Queue<Message> loaded = new ConcurrentLinkedQueue<>();
    private long recoveries;

    /** Some work of JMS. */
    interface Work<T> {
        T run() throws JMSException;
    }

    /** Some work of JMS that has no result. */
    interface Action {
        void run() throws JMSException;
    }

    WeirSession(WeirConnection connection, JmsSessionId id, int mode, Domain domain) throws JMSException {
        super(connection, id, mode, domain);
    }

    /** Qpid JMS calls this in its constructor, before it begins the first transaction. */
    @Override
    public final void setTransactionContext(JmsTransactionContext context) {
        super.setTransactionContext(context.isInTransaction() ? new LocalTransaction(this) : context);
    }

    @Override
    final WeirConsumer attach(Source source) throws JMSException {
        checkClosed();
        checkDestination(source.destination());
        if (getConnection().isValidateSelector()) {
            source.checkSelector();
        }
        JmsDestination address = JmsMessageTransformation.transformDestination(getConnection(), source.destination());
        WeirConsumer consumer = WeirConsumer.of(getNextConsumerId(), this, address, source);
        consumers.add(consumer);
        return consumer;
    }

    @Override
    protected void remove(JmsMessageConsumer consumer) {
        consumers.remove(consumer);
        super.remove(consumer);
    }

    /** This is overridden only so that the connection may call it. */
    @Override
    protected void start() throws JMSException {
        super.start();
    }

    JmsProducerId newProducerId() {
        return getNextProducerId();
    }

    boolean acknowledgesByItself() {
        return isAutoAcknowledge() || isDupsOkAcknowledge();
    }

    /** Every synchronous receive of the application goes through this. */
    <T> T receive(Work<T> receiving) throws JMSException {
        return receiving.run();
    }

    /** Every delivery to a listener goes through this. */
    void deliver(MessageListener listener, Message message) {
        long recoveriesBefore = recoveries;
        boolean hasReturned = callListener(listener, message);
        try {
            if (acknowledgesByItself() && recoveries == recoveriesBefore && !isClosed()) {
                if (hasReturned) {
                    // This has an effect only on a message from a ConnectionConsumer. Qpid JMS acknowledges the others.
                    message.acknowledge();
                } else {
                    recover();
                }
            }
        } catch (JMSException failure) {
            getConnection().onAsyncException(failure);
        }
    }

    /** Returns false if the listener has thrown. */
    static boolean callListener(MessageListener listener, Message message) {
        try {
            listener.onMessage(message);
            return true;
        } catch (RuntimeException failure) {
            LOG.warn("A message listener has thrown", failure);
            return false;
        }
    }

    void load(Message message) {
        loaded.add(message);
    }

    @Override
    public void run() {
        try {
            for (Message message; (message = loaded.poll()) != null; ) {
                deliver(getMessageListener(), message);
            }
        } catch (JMSException failure) {
            throw JmsExceptionSupport.createRuntimeException(failure);
        }
    }

    @Override
    public void recover() throws JMSException {
        if (getTransacted()) {
            throw new IllegalStateException("A transacted session is rolled back, and not recovered");
        }
        recoveries++;
        withoutPrefetch(() -> {
            JmsSessionId id = getSessionId();
            connection().call((provider, result) -> provider.acknowledge(id, ACK_TYPE.MODIFIED_FAILED, result));
            // Nothing is left for this to replay. It tells Qpid JMS not to acknowledge the message being delivered.
            super.recover();
        });
    }

    @Override
    public void commit() throws JMSException {
        if (getTransacted() && getTransactionContext().isInDoubt()) {
            rollBackLocally();
            throw lostWithConnection();
        }
        super.commit();
    }

    @Override
    public void rollback() throws JMSException {
        if (!getTransacted()) {
            throw new IllegalStateException("The session is not transacted");
        }
        rollBackLocally();
    }

    final void rollBackLocally() throws JMSException {
        withoutPrefetch(getTransactionContext()::rollback);
    }

    static TransactionRolledBackException lostWithConnection() {
        return new TransactionRolledBackException("The connection was lost during the transaction");
    }

    /** Gives every consumer's prefetch back, and lets none take more until {@code action} is done. */
    final void withoutPrefetch(Action action) throws JMSException {
        List<WeirConsumer> suspended = new ArrayList<>();
        try {
            for (WeirConsumer consumer : consumers) {
                if (consumer.hasPrefetchToGiveBack()) {
                    suspended.add(consumer);
                    consumer.suspend();
                }
            }
        } finally {
            try {
                action.run();
            } finally {
                for (WeirConsumer consumer : suspended) {
                    consumer.resume();
                }
            }
        }
    }
}
