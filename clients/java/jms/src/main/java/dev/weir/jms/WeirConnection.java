package dev.weir.jms;

import jakarta.jms.ConnectionConsumer;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.QueueSession;
import jakarta.jms.ServerSessionPool;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import jakarta.jms.TopicSession;
import jakarta.jms.XAQueueConnection;
import jakarta.jms.XAQueueSession;
import jakarta.jms.XATopicConnection;
import jakarta.jms.XATopicSession;
import java.net.URI;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.qpid.jms.JmsConnection;
import org.apache.qpid.jms.JmsSession;
import org.apache.qpid.jms.exceptions.JmsExceptionSupport;
import org.apache.qpid.jms.meta.JmsConnectionInfo;
import org.apache.qpid.jms.provider.AsyncResult;
import org.apache.qpid.jms.provider.Provider;
import org.apache.qpid.jms.provider.ProviderException;
import org.apache.qpid.jms.provider.ProviderFuture;
import org.apache.qpid.jms.tracing.JmsNoOpTracer;

/** A connection whose sessions are Weir's. It keeps one more session for itself, to make requests of the broker. */
final class WeirConnection extends JmsConnection implements XAQueueConnection, XATopicConnection {
    private static final long DIAL_POLL_MS = 2;

    private final JmsConnectionInfo info;
    private final Provider provider;
    private final Domain domain;
    private final CompletableFuture<ProviderException> failure = new CompletableFuture<>();
    private final Object opening = new Object();
    private WeirSession ownSession;
    private Requests requests;
    private volatile WeirXaContext context;
    private volatile boolean isOffline;
    private volatile long interruptions;

    /** One call to the provider, which is the AMQP side of Qpid JMS. */
    interface Call {
        void make(Provider provider, AsyncResult result) throws ProviderException;
    }

    WeirConnection(JmsConnectionInfo info, Provider provider, Domain domain) throws JMSException {
        super(info, provider);
        this.info = info;
        this.provider = provider;
        this.domain = domain;
        if (FactoryPrefetch.isDefault(info.getPrefetchPolicy())) {
            info.setPrefetchPolicy(new FactoryPrefetch(this));
        }
    }

    /** Returns once the broker has taken the login. With failover, Qpid JMS would report a failure only at first use. */
    void dial() throws JMSException {
        try {
            provider.connect(info);
            while (provider.getRemoteURI() == null) {
                try {
                    throw failure.get(DIAL_POLL_MS, TimeUnit.MILLISECONDS);
                } catch (TimeoutException stillDialling) {
                    // The provider tells nobody of its success until the connection is first used.
                }
            }
        } catch (InterruptedException interruption) {
            Thread.currentThread().interrupt();
            throw JmsExceptionSupport.create(interruption);
        } catch (ExecutionException | ProviderException cause) {
            throw JmsExceptionSupport.create(cause);
        }
        if (info.isExplicitClientID() || !info.isAwaitClientID()) {
            ownSession();
        }
    }

    /** The connection's own session. Making it also opens the connection, after which no client id can be set. */
    WeirSession ownSession() throws JMSException {
        synchronized (opening) {
            if (ownSession == null) {
                if (!isConnected()) {
                    // Qpid JMS has no other way to open a connection and leave it stopped.
                    super.createSession(false, Session.AUTO_ACKNOWLEDGE).close();
                }
                ownSession = new WeirSession(this, getNextSessionId(), Session.AUTO_ACKNOWLEDGE, Domain.ANY);
            }
            return ownSession;
        }
    }

    Requests requests() throws JMSException {
        synchronized (opening) {
            if (requests == null) {
                requests = new Requests(this, new RequestLink(ownSession()));
            }
            return requests;
        }
    }

    boolean isTraced() {
        return !(info.getTracer() instanceof JmsNoOpTracer);
    }

    Provider provider() {
        return provider;
    }

    /** Makes a call, and waits for its end. */
    void call(Call call) throws JMSException {
        checkClosedOrFailed();
        try {
            ProviderFuture result = provider.newProviderFuture();
            call.make(provider, result);
            result.sync();
        } catch (ProviderException cause) {
            throw JmsExceptionSupport.create(cause);
        }
    }

    boolean isOffline() {
        return isOffline;
    }

    /** How often the connection has been lost. What is asked across such a loss may have been carried out twice. */
    long interruptions() {
        return interruptions;
    }

    boolean hasOwnClientId() {
        return isExplicitClientID();
    }

    /** From now on, the session that Qpid JMS makes for a JMSContext is this context's XA session. */
    void belongTo(WeirXaContext owner) {
        context = owner;
    }

    @Override
    public void onConnectionInterrupted(URI remoteUri) {
        // Only the provider's one thread for reconnection writes these.
        isOffline = true;
        interruptions++;
        super.onConnectionInterrupted(remoteUri);
    }

    @Override
    public void onConnectionRecovery(Provider recovered) throws Exception {
        isOffline = false;
        super.onConnectionRecovery(LinkRecovery.through(recovered));
    }

    @Override
    public void onConnectionFailure(ProviderException cause) {
        failure.complete(cause);
        super.onConnectionFailure(cause);
    }

    @Override
    public Session createSession(int sessionMode) throws JMSException {
        return context == null ? super.createSession(sessionMode) : context.getSession();
    }

    @Override
    public Session createSession(boolean transacted, int acknowledgeMode) throws JMSException {
        return plainSession(transacted, acknowledgeMode, Domain.ANY);
    }

    @Override
    public QueueSession createQueueSession(boolean transacted, int acknowledgeMode) throws JMSException {
        return plainSession(transacted, acknowledgeMode, Domain.QUEUES);
    }

    @Override
    public TopicSession createTopicSession(boolean transacted, int acknowledgeMode) throws JMSException {
        return plainSession(transacted, acknowledgeMode, Domain.TOPICS);
    }

    @Override
    public WeirXaSession createXASession() throws JMSException {
        return xaSession(Domain.ANY);
    }

    @Override
    public XAQueueSession createXAQueueSession() throws JMSException {
        return xaSession(Domain.QUEUES);
    }

    @Override
    public XATopicSession createXATopicSession() throws JMSException {
        return xaSession(Domain.TOPICS);
    }

    private JmsSession plainSession(boolean transacted, int acknowledgeMode, Domain of) throws JMSException {
        checkClosedOrFailed();
        domain.require(of);
        int mode = getSessionAcknowledgeMode(transacted, acknowledgeMode);
        ownSession();
        return started(new WeirSession(this, getNextSessionId(), mode, of));
    }

    private WeirXaSession xaSession(Domain of) throws JMSException {
        checkClosedOrFailed();
        domain.require(of);
        Requests asked = requests();
        asked.storeId();
        return started(new WeirXaSession(this, getNextSessionId(), of, asked));
    }

    private <T extends WeirSession> T started(T session) throws JMSException {
        if (isStarted()) {
            session.start();
        }
        return session;
    }

    @Override
    public ConnectionConsumer createConnectionConsumer(
            Destination destination, String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
        return connectionConsumer(Source.sharedAmongSessions(destination, selector), pool);
    }

    @Override
    public ConnectionConsumer createConnectionConsumer(
            Queue queue, String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
        return connectionConsumer(Source.sharedAmongSessions(queue, selector), pool);
    }

    @Override
    public ConnectionConsumer createConnectionConsumer(
            Topic topic, String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
        return connectionConsumer(Source.sharedAmongSessions(topic, selector), pool);
    }

    @Override
    public ConnectionConsumer createSharedConnectionConsumer(
            Topic topic, String name, String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
        return connectionConsumer(Source.of(topic, selector).named(name).shared(), pool);
    }

    @Override
    public ConnectionConsumer createDurableConnectionConsumer(
            Topic topic, String name, String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
        domain.require(Domain.TOPICS);
        Source.requireClientId(this);
        return createSharedDurableConnectionConsumer(topic, name, selector, pool, maxMessages);
    }

    @Override
    public ConnectionConsumer createSharedDurableConnectionConsumer(
            Topic topic, String name, String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
        return connectionConsumer(Source.of(topic, selector).named(name).shared().durable(), pool);
    }

    private ConnectionConsumer connectionConsumer(Source source, ServerSessionPool pool) throws JMSException {
        checkClosedOrFailed();
        domain.require(Domain.of(source.destination()));
        return new WeirConnectionConsumer(this, source, pool);
    }
}
