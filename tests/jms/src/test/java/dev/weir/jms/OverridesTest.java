package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.delay;
import static dev.weir.jms.harness.Client.Option.deliveryMode;
import static dev.weir.jms.harness.Client.Option.priority;
import static dev.weir.jms.harness.Client.Option.timeToLive;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Receiving.expect;
import static jakarta.jms.DeliveryMode.NON_PERSISTENT;
import static jakarta.jms.DeliveryMode.PERSISTENT;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.MessageConsumer;
import org.junit.jupiter.api.Test;

class OverridesTest extends BrokerTest {
    @Test
    void priorityReplacesTheSendersForOrderSelectorsAndConsumers() throws Exception {
        start(queue("orders", "overrides: {priority: 6}"));
        Client client = client();
        client.send(ORDERS, "low", priority(1));
        client.send(ORDERS, "high", priority(9));
        MessageConsumer consumer = client.session.createConsumer(ORDERS, "JMSPriority = 6");
        assertThat(expect(consumer, "low").getJMSPriority()).isEqualTo(6);
        assertThat(expect(consumer, "high").getJMSPriority()).isEqualTo(6);
    }

    @Test
    void timeToLiveShortensLengthensOrRemovesTheSenders() throws Exception {
        start(
                queue("orders", "overrides: {timeToLive: 100ms}"),
                queue("invoices", "overrides: {timeToLive: 1h}"),
                queue("failed", "overrides: {timeToLive: 0s}"));
        Client client = client();
        long before = System.currentTimeMillis();
        client.send(INVOICES, "lengthened", timeToLive(50));
        client.send(FAILED, "removed", timeToLive(50));
        client.send(ORDERS, "shortened");
        admin().awaitStored("orders", 0);
        assertThat(expect(client.consumer(INVOICES), "lengthened").getJMSExpiration())
                .isBetween(before + HOUR, System.currentTimeMillis() + HOUR);
        assertThat(expect(client.consumer(FAILED), "removed").getJMSExpiration()).isZero();
    }

    @Test
    void timeToDeliverReplacesTheSendersDelay() throws Exception {
        start(queue("orders", "overrides: {timeToDeliver: 300ms}"));
        Client client = client();
        MessageConsumer consumer = client.consumer(ORDERS);
        for (long asked : new long[] {0, HOUR}) {
            long before = System.currentTimeMillis();
            client.send(ORDERS, "order", delay(asked));
            expect(consumer, "order");
            assertThat(System.currentTimeMillis()).isGreaterThanOrEqualTo(before + 300);
        }
    }

    @Test
    void deliveryModeReplacesTheSenders() throws Exception {
        start(
                queue("orders", "overrides: {deliveryMode: Persistent}"),
                queue("invoices", "overrides: {deliveryMode: NonPersistent}"));
        Client client = client("jms.forceSyncSend=true");
        client.send(INVOICES, "lowered");
        assertThat(expect(client.consumer(INVOICES), "lowered").getJMSDeliveryMode()).isEqualTo(NON_PERSISTENT);
        client.send(ORDERS, "raised", deliveryMode(NON_PERSISTENT));
        broker.crashAndRestart();
        assertThat(expect(client().consumer(ORDERS), "raised").getJMSDeliveryMode()).isEqualTo(PERSISTENT);
    }
}
