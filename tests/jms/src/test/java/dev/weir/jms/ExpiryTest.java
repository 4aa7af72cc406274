package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.delay;
import static dev.weir.jms.harness.Client.Option.timeToLive;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.drain;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import org.junit.jupiter.api.Test;

class ExpiryTest extends BrokerTest {
    private static final String REDIRECT = "expirationPolicy: Redirect, errorDestination: failed";

    @Test
    void expiredMessageLeavesFromBehindOthersWithNoConsumer() throws Exception {
        start(queue("orders"));
        Client client = client(NO_LOCAL_EXPIRY);
        client.send(ORDERS, "lasting");
        client.send(ORDERS, "brief", timeToLive(200));
        client.send(ORDERS, "brief and delayed", timeToLive(200), delay(HOUR));
        client.send(ORDERS, "long-lived", timeToLive(HOUR));
        admin().awaitStored("orders", 2);
        assertThat(client.drain(ORDERS)).containsExactly("lasting", "long-lived");
    }

    @Test
    void messageIsNotDeliveredEvenAMomentAfterItsExpiry() throws Exception {
        start(queue("orders"));
        Client client = client(NO_LOCAL_EXPIRY, NO_PREFETCH);
        MessageConsumer consumer = client.consumer(ORDERS);
        awaitExpiry(client.send(ORDERS, "brief", timeToLive(30)));
        assertThat(client.browse(ORDERS, null)).isEmpty();
        assertThat(drain(consumer)).isEmpty();
    }

    @Test
    void redirectedMessageLosesItsExpiryAndNamesItsOrigin() throws Exception {
        start(queue("orders", REDIRECT), queue("failed"));
        client().send(ORDERS, "brief", timeToLive(100));
        Message moved = expect(client().consumer(FAILED), "brief");
        assertThat(moved.getJMSExpiration()).isZero();
        assertThat(moved.getStringProperty("weir_original_destination")).isEqualTo("orders");
        assertThat(moved.getStringProperty("weir_redirect_reason")).isEqualTo("Expired");
        admin().awaitStored("orders", 0);
    }

    @Test
    void logPolicyNamesTheMessageAndNotItsBody() throws Exception {
        start(queue("orders", "expirationPolicy: Log"));
        Message sent = client().send(ORDERS, "confidential", timeToLive(100));
        eventually(() -> assertThat(broker.log()).contains(sent.getJMSMessageID()));
        assertThat(broker.log()).doesNotContain("confidential");
        admin().awaitStored("orders", 0);
    }

    @Test
    void messageExpiresInAnIdleDurableSubscription() throws Exception {
        start(topic("prices", REDIRECT), queue("failed"));
        Client client = client(NO_LOCAL_EXPIRY);
        client.session.createSharedDurableConsumer(PRICES, "all").close();
        client.send(PRICES, "brief", timeToLive(200));
        client.send(PRICES, "lasting");
        expect(client.consumer(FAILED), "brief");
        assertThat(drain(client.session.createSharedDurableConsumer(PRICES, "all"))).containsExactly("lasting");
    }

    @Test
    void messageThatExpiresWithItsConsumerIsNotDeliveredAgain() throws Exception {
        start(queue("orders", REDIRECT), queue("failed"));
        Client worker = transacted(NO_LOCAL_EXPIRY);
        MessageConsumer consumer = worker.consumer(ORDERS);
        client().send(ORDERS, "brief", timeToLive(3000));
        awaitExpiry(expect(consumer, "brief"));
        worker.session.rollback();
        assertThat(drain(consumer)).isEmpty();
        expect(client().consumer(FAILED), "brief");
    }

    @Test
    void messageThatExpiresInThePrefetchFollowsThePolicy() throws Exception {
        start(queue("orders", REDIRECT), queue("failed"));
        MessageConsumer consumer = client().consumer(ORDERS);
        awaitExpiry(client().send(ORDERS, "brief", timeToLive(300)));
        assertThat(drain(consumer)).isEmpty();
        assertThat(expect(client().consumer(FAILED), "brief").getStringProperty("weir_redirect_reason"))
                .isEqualTo("Expired");
    }

    @Test
    void messageThatExpiresWhileTheBrokerIsDownFollowsThePolicy() throws Exception {
        start(queue("orders", REDIRECT), queue("failed"));
        Message sent = client().send(ORDERS, "brief", timeToLive(500));
        broker.kill();
        awaitExpiry(sent);
        broker.start();
        Client client = client(NO_LOCAL_EXPIRY);
        assertThat(client.drain(ORDERS)).isEmpty();
        admin().awaitStored("orders", 0);
        assertThat(client.drain(FAILED)).containsExactly("brief");
    }

    private static void awaitExpiry(Message message) {
        eventually(() -> assertThat(System.currentTimeMillis()).isGreaterThan(message.getJMSExpiration()));
    }
}
