package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.delay;
import static dev.weir.jms.harness.Client.Option.group;
import static dev.weir.jms.harness.Client.Option.property;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Waiting.eventually;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Drives a message into each state, and reads it back from the admin API. */
class MessageStateTest extends BrokerTest {
    private static final List<String> STATES = List.of(
            "visible", "ordered", "delayed", "receive", "send", "transaction", "paused", "redelivery_count_exceeded");

    @Test
    void storedMessageIsVisibleUntilAConsumerHoldsIt() throws Exception {
        start(queue("orders"));
        Message sent = client().send(ORDERS, "order", property("customer", 42), property("region", "eu"));
        awaitStates("visible");
        JsonNode listed = admin().messages("orders").get(0);
        assertThat(listed.required("messageId").asText()).isEqualTo(sent.getJMSMessageID());
        assertThat(listed.required("deliveryCount").asInt()).isZero();
        assertThat(listed.requiredAt("/properties/customer").intValue()).isEqualTo(42);
        assertThat(listed.requiredAt("/properties/region").textValue()).isEqualTo("eu");

        Message received = expect(client(CLIENT_ACKNOWLEDGE).consumer(ORDERS), "order");
        awaitStates("receive");
        received.acknowledge();
        awaitStates();
    }

    @Test
    void openTransactionShowsItsSendsAndReceives() throws Exception {
        start(queue("orders"));
        Client worker = transacted(NO_PREFETCH);
        worker.send(ORDERS, "order");
        awaitStates("send transaction");
        worker.session.commit();
        awaitStates("visible");
        expect(worker.consumer(ORDERS), "order");
        awaitStates("receive transaction");
        worker.session.commit();
        awaitStates();
    }

    @Test
    void unitOfOrderShowsWhoseTurnItIs() throws Exception {
        start(queue("orders"));
        client().send(ORDERS, "first", group("a"));
        client().send(ORDERS, "second", group("a"));
        awaitStates("ordered visible", "ordered");
        Message first = expect(client(CLIENT_ACKNOWLEDGE, NO_PREFETCH).consumer(ORDERS), "first");
        awaitStates("ordered receive", "ordered");
        first.acknowledge();
        awaitStates("ordered visible");
    }

    @Test
    void deliveryTimeAndRedeliveryDelayBothShowAsDelayed() throws Exception {
        start(queue("orders", "redelivery: {delay: 1h}"));
        client().send(ORDERS, "later", delay(HOUR));
        failOneDelivery();
        awaitStates("delayed", "delayed");
        assertThat(admin().messages("orders"))
                .map(message -> message.required("deliveryCount").asInt())
                .containsExactlyInAnyOrder(0, 1);
        broker.crashAndRestart();
        awaitStates("delayed", "delayed");
    }

    @Test
    void pausedConsumptionShowsAsPaused() throws Exception {
        start(queue("orders", "paused: {consumption: true}"));
        client().send(ORDERS, "order");
        awaitStates("paused");
        broker.apply(queue("orders"));
        awaitStates("visible");
    }

    @Test
    void heldMessageShowsThatItIsPastItsLimit() throws Exception {
        start(queue("orders", "redelivery: {limit: 0}"));
        failOneDelivery();
        awaitStates("redelivery_count_exceeded");
        broker.crashAndRestart();
        awaitStates("redelivery_count_exceeded");
    }

    private void failOneDelivery() throws JMSException {
        client().send(ORDERS, "poison");
        Client worker = transacted(NO_PREFETCH);
        expect(worker.consumer(ORDERS), "poison");
        worker.session.rollback();
    }

    /** The listing, its filter by state and the status counts must all agree. */
    private void awaitStates(String... expected) {
        admin().awaitStates("orders", expected);
        eventually(() -> {
            JsonNode counts = admin().destination("orders").required("states");
            for (String state : STATES) {
                int count = (int) Stream.of(expected).filter(set -> List.of(set.split(" ")).contains(state)).count();
                assertThat(admin().messages("orders", "state", state)).as("listed as %s", state).hasSize(count);
                assertThat(counts.path(state).asInt()).as("%s in %s", state, counts).isEqualTo(count);
            }
        });
    }
}
