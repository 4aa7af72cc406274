package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.property;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.deliveryCount;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.numbers;
import static dev.weir.jms.harness.Receiving.take;
import static dev.weir.jms.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import java.util.Collections;
import org.junit.jupiter.api.Test;

/** JMS behaviour on a body that the broker streams through disk instead of holding it whole. */
class LargeMessageTest extends BrokerTest {
    private static final String LARGE = String.join(" ", numbers(200_000));

    @Test
    void largeMessageIsBrowsedRedeliveredAndMovedIntact() throws Exception {
        start(
                queue("orders", "redelivery: {limit: 1}, errorDestination: failed, overrides: {priority: 8}"),
                queue("failed"));
        Client worker = transacted();
        worker.send(ORDERS, LARGE);
        worker.session.rollback();
        worker.send(ORDERS, LARGE, property("large", true));
        worker.session.commit();
        assertThat(client().browse(ORDERS, "large")).containsExactly(LARGE);
        MessageConsumer consumer = worker.consumer(ORDERS);
        for (int count = 1; count <= 2; count++) {
            assertThat(deliveryCount(expect(consumer, LARGE))).isEqualTo(count);
            worker.session.rollback();
        }
        admin().awaitStored("failed", 1);
        broker.crashAndRestart();

        Message moved = expect(client().consumer(FAILED), LARGE);
        assertThat(moved.getJMSPriority()).isEqualTo(8);
        assertThat(moved.getStringProperty("weir_redirect_reason")).isEqualTo("RedeliveryLimit");
        eventually(() -> assertThat(admin().status().requiredAt("/stored/bytes").asLong()).isZero());
    }

    @Test
    void oneSubscriptionMovingALargeMessageLeavesItForAnother() throws Exception {
        start(topic("prices", "redelivery: {limit: 0}, errorDestination: failed"), queue("failed"));
        Client failing = transacted();
        MessageConsumer first = failing.consumer(PRICES);
        MessageConsumer second = client(NO_PREFETCH).consumer(PRICES);
        client().send(PRICES, LARGE);
        expect(first, LARGE);
        failing.session.rollback();
        expect(client().consumer(FAILED), LARGE);
        admin().awaitStored("failed", 0);
        expect(second, LARGE);
    }

    @Test
    void consumerThatClosesAmidALargeDeliveryGivesItBack() throws Exception {
        start(queue("orders", "redelivery: {limit: 0}"));
        Client client = client();
        client.sendAll(ORDERS, Collections.nCopies(6, LARGE));
        for (int round = 0; round < 5; round++) {
            client.consumer(ORDERS).close();
        }
        admin().awaitFigure("orders", "/states/visible", 6);
        assertThat(take(client.consumer(ORDERS), 6)).containsOnly(LARGE);
    }
}
