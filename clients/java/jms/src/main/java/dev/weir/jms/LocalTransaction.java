package dev.weir.jms;

import jakarta.jms.JMSException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import org.apache.qpid.jms.JmsConnection;
import org.apache.qpid.jms.JmsLocalTransactionContext;
import org.apache.qpid.jms.JmsSession;
import org.apache.qpid.jms.message.JmsInboundMessageDispatch;
import org.apache.qpid.jms.message.JmsOutboundMessageDispatch;
import org.apache.qpid.jms.provider.ProviderConstants.ACK_TYPE;
import org.apache.qpid.jms.provider.ProviderSynchronization;
import org.apache.qpid.proton.engine.Delivery;

/** A session's local transactions, one after another. It knows what the present one has done. */
final class LocalTransaction extends JmsLocalTransactionContext {
    /** A transaction manager may end a branch from any thread, while the application still sends and receives. */
    private final Lock lock = new ReentrantLock();
    private final WeirConnection connection;
    private final List<JmsInboundMessageDispatch> receivedInDoubt = new ArrayList<>();
    private int receives;
    private boolean hasSent;

    LocalTransaction(JmsSession session) {
        super(session);
        connection = (WeirConnection) session.getConnection();
    }

    Lock lock() {
        return lock;
    }

    int receives() {
        return receives;
    }

    boolean hasWork() {
        return hasSent || receives > 0;
    }

    @Override
    public void send(JmsConnection line, JmsOutboundMessageDispatch envelope, ProviderSynchronization outcome)
            throws JMSException {
        hasSent = true;
        super.send(line, envelope, outcome);
    }

    @Override
    public void acknowledge(JmsConnection line, JmsInboundMessageDispatch envelope, ACK_TYPE type) throws JMSException {
        lock.lock();
        try {
            super.acknowledge(line, envelope, type);
            if (type == ACK_TYPE.ACCEPTED && !envelope.getConsumerInfo().isBrowser()) {
                receives++;
                if (isInDoubt()) {
                    receivedInDoubt.add(envelope);
                }
            }
        } finally {
            lock.unlock();
        }
    }

    @Override
    public void commit() throws JMSException {
        try {
            super.commit();
        } finally {
            forgetWork();
        }
    }

    @Override
    public void rollback() throws JMSException {
        try {
            super.rollback();
            // A reconnection can leave Qpid JMS with no transaction. It then drops acknowledgements, and would keep those
            // messages from every consumer until this one closes.
            for (JmsInboundMessageDispatch envelope : receivedInDoubt) {
                if (!((Delivery) envelope.getProviderHint()).isSettled()) {
                    connection.call((provider, result) -> provider.acknowledge(envelope, ACK_TYPE.RELEASED, result));
                }
            }
        } finally {
            forgetWork();
        }
    }

    private void forgetWork() {
        receives = 0;
        hasSent = false;
        receivedInDoubt.clear();
    }
}
