package dev.weir.jms.client;

import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.numbers;
import static javax.transaction.xa.XAResource.TMNOFLAGS;
import static javax.transaction.xa.XAResource.TMSUCCESS;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.WeirConnectionFactory;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.ServerSession;
import jakarta.jms.ServerSessionPool;
import jakarta.jms.Session;
import jakarta.jms.XAConnection;
import jakarta.jms.XASession;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** How an application server without a resource adapter, such as WebLogic, may feed its beans. */
class ConnectionConsumerTest extends WeirClientTest {
    private final List<String> deliveries = new CopyOnWriteArrayList<>();
    private final BlockingQueue<ServerSession> idle = new LinkedBlockingQueue<>();
    private XAConnection connection;

    @BeforeEach
    void declare() throws IOException, JMSException {
        start(queue("orders", "redelivery: {limit: 1}, errorDestination: failed"), queue("failed"), topic("prices"));
        connection = closeLater(new WeirConnectionFactory(broker.url()).createXAConnection());
    }

    @Test
    void eachMessageIsInTheBranchOfTheSessionThatRunsIt() throws Exception {
        AtomicInteger branches = new AtomicInteger();
        for (int count = 0; count < 3; count++) {
            XASession session = connection.createXASession();
            XAResource resource = session.getXAResource();
            ThreadLocal<String> delivered = new ThreadLocal<>();
            session.setMessageListener(message -> {
                deliveries.add(text(message));
                delivered.set(text(message));
            });
            addToPool(session, () -> {
                Xid xid = xid("branch " + branches.incrementAndGet());
                resource.start(xid, TMNOFLAGS);
                session.run();
                resource.end(xid, TMSUCCESS);
                if ("poison".equals(delivered.get())) {
                    resource.rollback(xid);
                } else {
                    resource.commit(xid, true);
                }
                return null;
            });
        }
        assertPoisonIsDeliveredTwiceAndTheRestOnce();
    }

    @Test
    void listenerThatThrowsInAPlainSessionHasFailedItsDelivery() throws Exception {
        addPlainSessions();
        assertPoisonIsDeliveredTwiceAndTheRestOnce();
    }

    @Test
    void sessionsGetEachMessageOfATopicOnceBetweenThem() throws Exception {
        addPlainSessions();
        consume(PRICES);
        client().sendAll(PRICES, numbers(20));
        admin().awaitStored("prices", 0);
        assertThat(deliveries).containsExactlyInAnyOrderElementsOf(numbers(20));
    }

    private void assertPoisonIsDeliveredTwiceAndTheRestOnce() throws JMSException {
        consume(ORDERS);
        client().send(ORDERS, "poison");
        client().sendAll(ORDERS, numbers(20));
        expect(client().consumer(FAILED), "poison");
        admin().awaitStored("orders", 0);
        List<String> expected = new ArrayList<>(numbers(20));
        expected.addAll(List.of("poison", "poison"));
        assertThat(deliveries).containsExactlyInAnyOrderElementsOf(expected);
    }

    private void addPlainSessions() throws JMSException {
        for (int count = 0; count < 3; count++) {
            Session session = connection.createSession();
            session.setMessageListener(message -> {
                deliveries.add(text(message));
                if (text(message).equals("poison")) {
                    throw new IllegalArgumentException("the listener cannot take this");
                }
            });
            addToPool(session, () -> {
                session.run();
                return null;
            });
        }
    }

    private void addToPool(Session session, Callable<Void> run) {
        idle.add(new ServerSession() {
            @Override
            public Session getSession() {
                return session;
            }

            @Override
            public void start() {
                inAnotherThread(() -> {
                    run.call();
                    return idle.add(this);
                });
            }
        });
    }

    private void consume(Destination destination) throws JMSException {
        ServerSessionPool pool = () -> {
            try {
                return idle.take();
            } catch (InterruptedException interruption) {
                throw new JMSException(interruption.toString());
            }
        };
        closeLater(connection.createConnectionConsumer(destination, null, pool, 1)::close);
        connection.start();
    }
}
