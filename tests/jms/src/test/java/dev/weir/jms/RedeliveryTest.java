package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.property;
import static dev.weir.jms.harness.Client.Option.timeToLive;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.deliveryCount;
import static dev.weir.jms.harness.Receiving.drain;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.next;
import static dev.weir.jms.harness.Receiving.numbers;
import static dev.weir.jms.harness.Receiving.take;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import dev.weir.jms.harness.Relay;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.qpid.jms.message.JmsMessageSupport;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RedeliveryTest extends BrokerTest {
    @Test
    void rollbackCountsOnlyAgainstWhatTheApplicationSaw() throws Exception {
        start(queue("orders"));
        client().sendAll(ORDERS, numbers(3));
        Client worker = transacted();
        MessageConsumer consumer = worker.consumer(ORDERS);
        for (int count = 1; count <= 3; count++) {
            Message message = expect(consumer, "0");
            assertThat(deliveryCount(message)).isEqualTo(count);
            assertThat(message.getJMSRedelivered()).isEqualTo(count > 1);
            worker.session.rollback();
        }
        expect(consumer, "0");
        assertThat(deliveryCount(expect(consumer, "1"))).isOne();
        assertThat(deliveryCount(expect(consumer, "2"))).isOne();
    }

    @ParameterizedTest
    @ValueSource(strings = {"consumer", "session", "connection"})
    void prefetchedMessagesComeBackUnmarkedAndInOrderAfterAClose(String closed) throws Exception {
        start(queue("orders", "redelivery: {limit: 0, delay: 1h}"));
        client().sendAll(ORDERS, numbers(4));
        Client leaving = client();
        MessageConsumer consumer = leaving.consumer(ORDERS);
        expect(consumer, "0");
        admin().awaitStates("orders", "receive", "receive", "receive");
        switch (closed) {
            case "consumer" -> consumer.close();
            case "session" -> leaving.session.close();
            default -> leaving.close();
        }
        admin().awaitStates("orders", "visible", "visible", "visible");
        MessageConsumer next = client().consumer(ORDERS);
        for (String text : List.of("1", "2", "3")) {
            assertThat(deliveryCount(expect(next, text))).isOne();
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"session", "connection", "cut"})
    void messageLeftUnacknowledgedComesBackMarked(String ending) throws Exception {
        start(queue("orders"));
        client().send(ORDERS, "order");
        Relay relay = relay();
        Client leaving = clientAt(relay.url(), CLIENT_ACKNOWLEDGE);
        expect(leaving.consumer(ORDERS), "order");
        switch (ending) {
            case "session" -> leaving.session.close();
            case "connection" -> leaving.close();
            default -> relay.cut();
        }
        assertThat(deliveryCount(expect(client().consumer(ORDERS), "order"))).isEqualTo(2);
    }

    @Test
    void messageCanBeAcknowledgedAfterItsConsumerHasClosed() throws Exception {
        start(queue("orders"));
        client().send(ORDERS, "order");
        Message message;
        try (MessageConsumer consumer = client(CLIENT_ACKNOWLEDGE).consumer(ORDERS)) {
            message = expect(consumer, "order");
        }
        message.acknowledge();
        admin().awaitStored("orders", 0);
    }

    @Test
    void recoverReplaysInsideTheClientSoTheLimitDoesNotApply() throws Exception {
        start(queue("orders", "redelivery: {limit: 0}"));
        Client client = client(CLIENT_ACKNOWLEDGE);
        client.send(ORDERS, "order");
        MessageConsumer consumer = client.consumer(ORDERS);
        expect(consumer, "order");
        client.session.recover();
        Message again = expect(consumer, "order");
        assertThat(again.getJMSRedelivered()).isTrue();
        again.acknowledge();
        admin().awaitStored("orders", 0);
    }

    @Test
    void listenerThatThrowsGetsMarkedDeliveriesUntilTheLimit() throws Exception {
        start(queue("orders", "redelivery: {limit: 2, delay: 100ms}, errorDestination: failed"), queue("failed"));
        List<Integer> counts = new CopyOnWriteArrayList<>();
        client().consumer(ORDERS).setMessageListener(message -> {
            try {
                counts.add(deliveryCount(message));
            } catch (JMSException unreadable) {
                counts.add(-1);
            }
            throw new IllegalStateException("never");
        });
        client().send(ORDERS, "poison");
        expect(client().consumer(FAILED), "poison");
        assertThat(counts).containsExactly(1, 2, 3);
    }

    @Test
    void consumerThatIsKilledFailsOnlyTheMessageThatItWasWorkingOn() throws Exception {
        start(queue("orders", "redelivery: {limit: 0}, errorDestination: failed"), queue("failed"));
        client().sendAll(ORDERS, numbers(50));
        Relay relay = relay();
        expect(clientAt(relay.url(), CLIENT_ACKNOWLEDGE).consumer(ORDERS), "0");
        admin().awaitStates("orders", Collections.nCopies(50, "receive").toArray(String[]::new));
        relay.cut();
        expect(client().consumer(FAILED), "0");
        MessageConsumer next = client().consumer(ORDERS);
        assertThat(expect(next, "1").getJMSRedelivered()).isTrue();
        assertThat(drain(next)).hasSize(48);
    }

    @Test
    void messageThatKeepsFailingWithNoDelaySetLetsOthersPass() throws Exception {
        start(queue("orders"));
        client().sendAll(ORDERS, numbers(2));
        Client worker = transacted();
        MessageConsumer consumer = worker.consumer(ORDERS);
        for (int failure = 0; failure < 6; failure++) {
            expect(consumer, "0");
            worker.session.rollback();
        }
        assertThat(take(consumer, 2)).containsExactlyInAnyOrder("0", "1");
    }

    @Test
    void messageThatWasRecoveredAndNotReceivedAgainComesBackMarked() throws Exception {
        start(queue("orders"));
        client().send(ORDERS, "order");
        Client leaving = client(CLIENT_ACKNOWLEDGE);
        expect(leaving.consumer(ORDERS), "order");
        leaving.session.recover();
        leaving.close();
        assertThat(expect(client().consumer(ORDERS), "order").getJMSRedelivered()).isTrue();
    }

    @Test
    void failedMessageWaitsItsDelayWhileOthersPass() throws Exception {
        start(queue("orders", "redelivery: {delay: 1h}"), queue("invoices", "redelivery: {delay: 500ms}"));
        Client worker = transacted();
        client().sendAll(ORDERS, numbers(2));
        MessageConsumer orders = worker.consumer(ORDERS);
        expect(orders, "0");
        worker.session.rollback();
        assertThat(drain(orders)).containsExactly("1");
        worker.session.commit();

        client().send(INVOICES, "invoice");
        MessageConsumer invoices = worker.consumer(INVOICES);
        expect(invoices, "invoice");
        long failedAt = System.currentTimeMillis();
        worker.session.rollback();
        assertThat(deliveryCount(expect(invoices, "invoice"))).isEqualTo(2);
        assertThat(System.currentTimeMillis()).isGreaterThanOrEqualTo(failedAt + 500);
    }

    @Test
    void exhaustedMessageMovesToTheErrorDestinationAsAFreshOne() throws Exception {
        start(
                queue("orders", "redelivery: {limit: 2}, errorDestination: failed"),
                queue("failed", "messages: {maximum: 0}, maximumMessageSize: 1"));
        Message sent = client().send(ORDERS, "poison", timeToLive(HOUR), property("customer", 42));
        failDeliveries(ORDERS, 1, 3);

        Message moved = expect(client().session.createConsumer(FAILED, "weir_redirect_reason IS NOT NULL"), "poison");
        assertThat(moved.getStringProperty("weir_original_destination")).isEqualTo("orders");
        assertThat(moved.getStringProperty("weir_redirect_reason")).isEqualTo("RedeliveryLimit");
        assertThat(moved.getObjectProperty("customer")).isEqualTo(42);
        assertThat(moved.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
        assertThat(moved.getJMSExpiration()).isZero();
        assertThat(deliveryCount(moved)).isOne();
        admin().awaitStored("orders", 0);
    }

    @Test
    void exhaustedMessageIsHeldUnlessTheQueueDiscards() throws Exception {
        start(
                queue("orders", "redelivery: {limit: 1}"),
                queue("invoices", "redelivery: {limit: 1, whenExhausted: Discard}"));
        for (Queue queue : List.of(ORDERS, INVOICES)) {
            client().send(queue, "poison");
            failDeliveries(queue, 1, 2);
            assertThat(client().drain(queue)).isEmpty();
        }
        admin().awaitStates("orders", "redelivery_count_exceeded");
        admin().awaitStored("invoices", 0);
    }

    @Test
    void subscriptionsExhaustedMessageMovesWithoutTouchingOtherSubscriptions() throws Exception {
        start(topic("prices", "redelivery: {limit: 0}, errorDestination: failed"), queue("failed"));
        Client failing = transacted();
        MessageConsumer first = failing.consumer(PRICES);
        MessageConsumer second = client(NO_PREFETCH).consumer(PRICES);
        client().send(PRICES, "poison");
        expect(first, "poison");
        failing.session.rollback();
        Message moved = expect(client().consumer(FAILED), "poison");
        assertThat(moved.getStringProperty("weir_original_destination")).isEqualTo("prices");
        assertThat(drain(first)).isEmpty();
        expect(second, "poison");
    }

    @Test
    void messageMayCarryItsOwnLimitWhichTheQueuesOverrides() throws Exception {
        start(
                queue("orders", "errorDestination: failed"),
                queue("invoices", "errorDestination: failed, redelivery: {limit: 2}"),
                queue("failed"));
        client().send(ORDERS, "own limit", property("weir_redelivery_limit", 1));
        client().send(INVOICES, "overridden", property("weir_redelivery_limit", 0));
        failDeliveries(ORDERS, 1, 2);
        failDeliveries(INVOICES, 1, 3);
        assertThat(take(client().consumer(FAILED), 2)).containsExactly("own limit", "overridden");
    }

    @Test
    void deliveryCountSurvivesARestart() throws Exception {
        start(queue("orders", "redelivery: {limit: 2}, errorDestination: failed"), queue("failed"));
        client().send(ORDERS, "poison");
        failDeliveries(ORDERS, 1, 2);
        broker.stop();
        broker.start();
        failDeliveries(ORDERS, 3, 3);
        expect(client().consumer(FAILED), "poison");
    }

    @Test
    void crashMarksADeliveredMessageWithoutUsingUpItsLimit() throws Exception {
        start(queue("orders", "redelivery: {limit: 0}"));
        client().send(ORDERS, "order");
        assertThat(expect(client(CLIENT_ACKNOWLEDGE).consumer(ORDERS), "order").getJMSRedelivered()).isFalse();
        for (int crash = 0; crash < 2; crash++) {
            broker.crashAndRestart();
            assertThat(expect(client(CLIENT_ACKNOWLEDGE).consumer(ORDERS), "order").getJMSRedelivered()).isTrue();
        }
    }

    @Test
    void cleanStopUsesUpNoLimitEither() throws Exception {
        start(queue("orders", "redelivery: {limit: 0}"));
        client().sendAll(ORDERS, numbers(3));
        expect(transacted().consumer(ORDERS), "0");
        admin().awaitStates("orders", "receive transaction", "receive", "receive");
        broker.stop();
        broker.start();
        MessageConsumer consumer = client().consumer(ORDERS);
        assertThat(expect(consumer, "0").getJMSRedelivered()).isTrue();
        assertThat(drain(consumer)).containsExactly("1", "2");
    }

    @Test
    void rejectedMessageMovesAtOnce() throws Exception {
        start(queue("orders", "errorDestination: failed"), queue("failed"));
        client().send(ORDERS, "invalid");
        Message message = expect(client(CLIENT_ACKNOWLEDGE).consumer(ORDERS), "invalid");
        message.setIntProperty(JmsMessageSupport.JMS_AMQP_ACK_TYPE, JmsMessageSupport.REJECTED);
        message.acknowledge();
        assertThat(expect(client().consumer(FAILED), "invalid").getStringProperty("weir_redirect_reason"))
                .isEqualTo("Rejected");
    }

    @Test
    void messageThatAConsumerCallsUndeliverableGoesOnlyToOthers() throws Exception {
        start(queue("orders"));
        client().sendAll(ORDERS, numbers(2));
        Client picky = transacted("jms.redeliveryPolicy.maxRedeliveries=0");
        MessageConsumer consumer = picky.consumer(ORDERS);
        expect(consumer, "0");
        picky.session.rollback();
        assertThat(drain(consumer)).containsExactly("1");
        picky.session.commit();
        assertThat(deliveryCount(expect(client().consumer(ORDERS), "0"))).isEqualTo(3);
    }

    private void failDeliveries(Queue queue, int firstCount, int lastCount) throws JMSException {
        try (Client worker = transacted(NO_PREFETCH)) {
            MessageConsumer consumer = worker.consumer(queue);
            for (int count = firstCount; count <= lastCount; count++) {
                assertThat(deliveryCount(next(consumer))).isEqualTo(count);
                worker.session.rollback();
            }
        }
    }
}
