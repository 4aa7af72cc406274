package dev.weir.jms;

import static dev.weir.jms.harness.Manifests.factory;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.user;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.numbers;
import static dev.weir.jms.harness.Waiting.PATIENCE;
import static dev.weir.jms.harness.Waiting.eventually;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.ResourceAllocationException;
import jakarta.jms.Session;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.messaginghub.pooled.jms.JmsPoolConnectionFactory;
import org.springframework.jms.core.JmsTemplate;

class ConnectionFactoryTest extends BrokerTest {
    private void startWithLimits(String limits) throws IOException {
        start(
                queue("orders"),
                factory("apps", limits),
                user("app", "connectionFactoryRef: {name: apps},"
                        + " permissions: [{address: '*', allow: [Send, Receive]}]"));
    }

    @ParameterizedTest
    @ValueSource(ints = {1, 3})
    void applicationGetsExactlyMaxSessions(int maximum) throws Exception {
        startWithLimits("maxSessions: " + maximum);
        Client first = client(as("app"));
        for (int more = 1; more < maximum; more++) {
            sendFromNewSession(first.connection);
        }
        // Qpid JMS makes temporary destinations on its hidden session.
        first.send(first.session.createTemporaryQueue(), "the hidden session works too");
        assertThatThrownBy(() -> sendFromNewSession(first.connection))
                .isInstanceOf(ResourceAllocationException.class)
                .hasMessageContaining("maxSessions");
        assertThatThrownBy(() -> first.connection.createSession(SESSION_TRANSACTED))
                .isInstanceOf(ResourceAllocationException.class);

        first.session.close();
        sendFromNewSession(first.connection);
        assertThat(client(as("app")).drain(ORDERS)).hasSize(maximum);
    }

    @Test
    void connectionOverTheMaximumIsRefusedAfterTheTimeout() throws Exception {
        startWithLimits("maxConnections: 2, connectionTimeout: 300ms");
        client(as("app"));
        client(as("app"));
        long begun = System.currentTimeMillis();
        assertThatThrownBy(() -> client(as("app")))
                .isInstanceOf(ResourceAllocationException.class)
                .hasMessageContaining("maxConnections");
        assertThat(System.currentTimeMillis() - begun).isGreaterThanOrEqualTo(300);

        client().send(ORDERS, "a client of another factory is not bound");
    }

    @Test
    void waitingConnectionTakesTheFreedPlace() throws Exception {
        startWithLimits("maxConnections: 1");
        Client first = client(as("app"));
        ExecutorService thread = Executors.newSingleThreadExecutor();
        Future<Client> second = thread.submit(() -> client(as("app")));
        thread.shutdown();
        eventually(() -> assertThat(admin().status().requiredAt("/factories/0/waiting").asInt()).isOne());
        assertThat(second).isNotDone();

        first.send(ORDERS, "from the first");
        first.close();
        expect(second.get(PATIENCE.toMillis(), MILLISECONDS).consumer(ORDERS), "from the first");
    }

    @Test
    void poolOfTheSameSizeAsTheFactoryIsNeverRefused() throws Exception {
        startWithLimits("maxConnections: 2, maxSessions: 2, connectionTimeout: 0s");
        JmsPoolConnectionFactory pool = new JmsPoolConnectionFactory();
        closeLater(pool::stop);
        pool.setConnectionFactory(connectionFactory(broker.url(), as("app")));
        pool.setMaxConnections(2);
        pool.setMaxSessionsPerConnection(2);
        JmsTemplate template = new JmsTemplate(pool);

        ExecutorService threads = Executors.newFixedThreadPool(8);
        closeLater(threads::shutdownNow);
        CompletableFuture.allOf(numbers(200).stream()
                        .map(text -> CompletableFuture.runAsync(() -> template.convertAndSend(ORDERS, text), threads))
                        .toArray(CompletableFuture<?>[]::new))
                .get(PATIENCE.toMillis(), MILLISECONDS);
        assertThat(client().drain(ORDERS)).containsExactlyInAnyOrderElementsOf(numbers(200));
    }

    private static void sendFromNewSession(Connection connection) throws JMSException {
        Session session = connection.createSession();
        session.createProducer(ORDERS).send(session.createTextMessage("order"));
    }
}
