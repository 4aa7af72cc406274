package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.property;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.expect;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.ResourceAllocationException;
import org.apache.qpid.jms.JmsQueue;
import org.apache.qpid.jms.JmsTopic;
import org.junit.jupiter.api.Test;

/** Aliases, patterns, copies and repeats, as a JMS application meets them. */
class RoutingTest extends BrokerTest {
    @Test
    void queueAndTopicOfOneNameAreToldApart() throws Exception {
        start(queue("orders", "aliases: [sales]"), topic("prices", "aliases: [sales]"));
        Client client = client();
        MessageConsumer subscriber = client.consumer(new JmsTopic("sales"));
        client.send(new JmsQueue("sales"), "queued");
        client.send(new JmsTopic("sales"), "published");
        expect(subscriber, "published");
        assertThat(client.drain(ORDERS)).containsExactly("queued");
    }

    @Test
    void durableSubscriberToAPatternSeesEachRealDestinationAndCanUnsubscribe() throws Exception {
        start(topic("prices", "addressPattern: 'prices.>'"), topic("gold", "address: prices.gold"));
        try (Client away = client("jms.clientID=till")) {
            away.session.createDurableConsumer(new JmsTopic("prices.*"), "all").close();
        }
        Client sender = client();
        sender.send(new JmsTopic("prices.eu"), "eu");
        sender.send(new JmsTopic("prices.gold"), "gold");
        broker.crashAndRestart();

        Client back = client("jms.clientID=till");
        MessageConsumer subscriber = back.session.createDurableConsumer(new JmsTopic("prices.*"), "all");
        assertThat(expect(subscriber, "eu").getJMSDestination()).isEqualTo(new JmsTopic("prices.eu"));
        assertThat(expect(subscriber, "gold").getJMSDestination()).isEqualTo(new JmsTopic("prices.gold"));
        subscriber.close();
        back.session.unsubscribe("all");
        admin().awaitFigure("prices.>", "/subscriptions", 0);
    }

    @Test
    void transactedSendIsCopiedOnceAndItsRepeatNotAtAll() throws Exception {
        start(
                topic("prices", "deduplicationWindow: 1h"),
                queue("orders", "copyFrom: [{address: prices, selector: \"region IN ('eu', 'uk')\"}]"));
        Client sender = transacted();
        for (String text : new String[] {"first", "repeat"}) {
            sender.send(PRICES, text, property("region", "eu"), property("weir_deduplication_id", "a"));
            sender.send(PRICES, "elsewhere", property("region", "us"));
            sender.session.commit();
        }
        Message copy = expect(client().consumer(ORDERS), "first");
        assertThat(copy.getJMSDestination()).isEqualTo(PRICES);
        admin().awaitStored("orders", 0);
    }

    @Test
    void queueBeyondTheMaximumIsALackOfResources() throws Exception {
        start(queue("replies", "addressPattern: 'reply.*', onDemand: {maximum: 1}"));
        Client client = client();
        client.send(new JmsQueue("reply.a"), "made");
        assertThatThrownBy(() -> client.consumer(new JmsQueue("reply.b")))
                .isInstanceOf(ResourceAllocationException.class)
                .hasMessageContaining("onDemand.maximum");
    }
}
