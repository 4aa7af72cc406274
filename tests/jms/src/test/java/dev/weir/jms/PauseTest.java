package dev.weir.jms;

import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.drain;
import static dev.weir.jms.harness.Receiving.expect;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class PauseTest extends BrokerTest {
    private Client client;

    @BeforeEach
    void declare() throws Exception {
        start(queue("orders"), topic("prices"));
        client = client();
    }

    @Test
    void pausedProductionRefusesNewSendsAndLetsWorkInFlightFinish() throws Exception {
        client.send(ORDERS, "before");
        Client inFlight = transacted();
        inFlight.send(ORDERS, "in flight");
        admin().awaitStored("orders", 2);
        pause("production: true");
        assertSendIsRefused();
        inFlight.session.commit();
        assertThat(client.drain(ORDERS)).containsExactly("before", "in flight");

        pause("");
        client.send(ORDERS, "after");
        assertThat(client.drain(ORDERS)).containsExactly("after");
    }

    @Test
    void pausedInsertionAlsoHidesWhatWorkInFlightAdds() throws Exception {
        client.send(ORDERS, "before");
        Client inFlight = transacted();
        inFlight.send(ORDERS, "in flight");
        admin().awaitStored("orders", 2);
        pause("insertion: true");
        assertSendIsRefused();
        inFlight.session.commit();
        MessageConsumer consumer = client.consumer(ORDERS);
        assertThat(drain(consumer)).containsExactly("before");
        admin().awaitStates("orders", "paused");

        pause("");
        expect(consumer, "in flight");
    }

    @Test
    void pausedConsumptionStopsDeliveryButNotSendingOrBrowsing() throws Exception {
        List<MessageConsumer> consumers = List.of(client.consumer(ORDERS), client.consumer(PRICES));
        pause("consumption: true");
        client.send(ORDERS, "held");
        client.send(PRICES, "held");
        for (MessageConsumer consumer : consumers) {
            assertThat(drain(consumer)).isEmpty();
        }
        assertThat(client.browse(ORDERS, null)).containsExactly("held");

        pause("");
        for (MessageConsumer consumer : consumers) {
            expect(consumer, "held");
        }
    }

    private void pause(String what) throws IOException {
        broker.apply(queue("orders", "paused: {" + what + "}"), topic("prices", "paused: {" + what + "}"));
    }

    private void assertSendIsRefused() {
        for (Destination destination : List.of(ORDERS, PRICES)) {
            assertThatThrownBy(() -> client.send(destination, "refused"))
                    .isExactlyInstanceOf(JMSException.class)
                    .hasMessageContaining("amqp:precondition-failed");
        }
    }
}
