package dev.weir.jms.client;

import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Receiving.deliveryCount;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.numbers;
import static dev.weir.jms.harness.Receiving.take;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.Client;
import dev.weir.jms.harness.Relay;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.ResourceAllocationException;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Where the client's defaults differ from those of Qpid JMS. */
class DefaultsTest extends WeirClientTest {
    @BeforeEach
    void declare() throws IOException {
        start(
                queue("orders", "redelivery: {limit: 2}, errorDestination: failed"),
                queue("failed"),
                queue("invoices", "messages: {maximum: 1}"));
    }

    @Test
    void itReconnects() throws Exception {
        Client client = weirClient(relay().url(), AUTO_ACKNOWLEDGE);
        MessageConsumer consumer = client.consumer(ORDERS);
        broker.crashAndRestart();
        client.send(ORDERS, "after");
        expect(consumer, "after");
    }

    @Test
    void addressThatNeverAnswersIsAnError() throws Exception {
        Relay down = closeLater(new Relay(() -> 0));
        assertThatThrownBy(() -> weirClient(down.url(), AUTO_ACKNOWLEDGE)).isInstanceOf(JMSException.class);
    }

    @ParameterizedTest
    @ValueSource(ints = {AUTO_ACKNOWLEDGE, SESSION_TRANSACTED})
    void refusedSendThrowsEvenIfItIsNotPersistent(int mode) throws Exception {
        client().send(INVOICES, "fills the queue");
        Client client = weirClient(broker.url(), mode);
        assertThatThrownBy(() -> client.send(INVOICES, "more", Client.Option.deliveryMode(DeliveryMode.NON_PERSISTENT)))
                .isInstanceOf(ResourceAllocationException.class);
    }

    @Test
    void listenerThatThrowsUsesUpTheDeliveries() throws Exception {
        Client client = weirClient(broker.url(), AUTO_ACKNOWLEDGE);
        client.sendAll(ORDERS, List.of("poison", "good"));
        List<String> deliveries = new CopyOnWriteArrayList<>();
        client.consumer(ORDERS).setMessageListener(message -> {
            deliveries.add(text(message));
            if (text(message).equals("poison")) {
                throw new IllegalArgumentException("the listener cannot take this");
            }
        });
        expect(client().consumer(FAILED), "poison");
        admin().awaitStored("orders", 0);
        assertThat(deliveries).containsExactly("poison", "poison", "poison", "good");
    }

    @Test
    void recoverUsesUpTheDeliveries() throws Exception {
        Client client = weirClient(broker.url(), CLIENT_ACKNOWLEDGE);
        client.sendAll(ORDERS, List.of("poison", "good"));
        MessageConsumer consumer = client.consumer(ORDERS);
        for (int count = 1; count <= 3; count++) {
            assertThat(deliveryCount(expect(consumer, "poison"))).isEqualTo(count);
            client.session.recover();
        }
        assertThat(deliveryCount(expect(consumer, "good"))).isOne();
        expect(client().consumer(FAILED), "poison");
    }

    @Test
    void rollbackAfterAReconnectionNeitherLosesNorDoublesThePrefetch() throws Exception {
        client().sendAll(ORDERS, numbers(20));
        Client client = weirClient(relay().url(), SESSION_TRANSACTED);
        MessageConsumer consumer = client.consumer(ORDERS);
        expect(consumer, "0");
        broker.crashAndRestart();
        admin().awaitFigure("orders", "/states/visible", 0);
        client.session.rollback();
        assertThat(take(consumer, 20)).containsExactlyElementsOf(numbers(20));
        client.session.commit();
        admin().awaitStored("orders", 0);
        assertThat(consumer.receiveNoWait()).isNull();
    }
}
