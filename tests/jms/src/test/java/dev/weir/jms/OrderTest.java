package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.delay;
import static dev.weir.jms.harness.Client.Option.group;
import static dev.weir.jms.harness.Client.Option.priority;
import static dev.weir.jms.harness.Client.Option.property;
import static dev.weir.jms.harness.Client.Option.timeToLive;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.drain;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.numbers;
import static dev.weir.jms.harness.Receiving.take;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.TransactionRolledBackException;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class OrderTest extends BrokerTest {
    @Test
    void priorityOrdersAQueueUnlessItGoesByArrival() throws Exception {
        start(queue("orders"), queue("invoices", "order: Arrival"));
        Client client = client();
        for (String text : List.of("4a", "0a", "9a", "4b", "5a", "9b")) {
            client.send(ORDERS, text, priority(text.charAt(0) - '0'));
            client.send(INVOICES, text, priority(text.charAt(0) - '0'));
        }
        broker.crashAndRestart();
        assertThat(client().drain(ORDERS)).containsExactly("9a", "9b", "5a", "4a", "4b", "0a");
        assertThat(client().drain(INVOICES)).containsExactly("4a", "0a", "9a", "4b", "5a", "9b");
    }

    @Test
    void priorityOrdersASubscription() throws Exception {
        start(topic("prices"));
        Client client = client(NO_PREFETCH);
        MessageConsumer consumer = client.consumer(PRICES);
        client.send(PRICES, "low", priority(1));
        client.send(PRICES, "high", priority(8));
        assertThat(drain(consumer)).containsExactly("high", "low");
    }

    @Test
    void unacknowledgedMessageHoldsBackOnlyItsOwnUnit() throws Exception {
        start(queue("orders"));
        sendUnits("a1", "a2", "b1");
        client().send(ORDERS, "free");
        Message held = expect(client(CLIENT_ACKNOWLEDGE, NO_PREFETCH).consumer(ORDERS), "a1");
        MessageConsumer other = client().consumer(ORDERS);
        assertThat(drain(other)).containsExactly("b1", "free");
        held.acknowledge();
        assertThat(expect(other, "a2").getStringProperty("JMSXGroupID")).isEqualTo("a");
    }

    @Test
    void unitKeepsSendOrderAgainstPriorityAndDelay() throws Exception {
        start(queue("orders"));
        Client client = client();
        client.send(ORDERS, "b1", group("b"), delay(HOUR));
        client.send(ORDERS, "b2", group("b"));
        client.send(ORDERS, "a1", group("a"), priority(0), delay(300));
        client.send(ORDERS, "a2", group("a"), priority(9));
        MessageConsumer consumer = client.consumer(ORDERS);
        assertThat(take(consumer, 2)).containsExactly("a1", "a2");
        assertThat(drain(consumer)).isEmpty();
    }

    @Test
    void transactionTakesSeveralOfAUnitAndRollbackRestoresTheirOrder() throws Exception {
        start(queue("orders", "redelivery: {delay: 200ms}"));
        sendUnits("a1", "a2", "a3");
        Client worker = transacted(NO_PREFETCH);
        assertThat(take(worker.consumer(ORDERS), 2)).containsExactly("a1", "a2");
        MessageConsumer other = client().consumer(ORDERS);
        assertThat(drain(other)).isEmpty();
        worker.session.rollback();
        assertThat(take(other, 3)).containsExactly("a1", "a2", "a3");
    }

    @Test
    void prefetchThatOutlivesAFailedCommitIsNotCommittedOutOfTurn() throws Exception {
        start(queue("orders"), queue("failed", "messages: {maximum: 0}"));
        sendUnits("a1", "a2");
        Client worker = transacted();
        MessageConsumer consumer = worker.consumer(ORDERS);
        expect(consumer, "a1");
        admin().awaitFigure("orders", "/delivered", 2);
        worker.send(FAILED, "refused");
        assertThatThrownBy(worker.session::commit).isInstanceOf(TransactionRolledBackException.class);

        expect(consumer, "a2");
        assertThatThrownBy(worker.session::commit).isInstanceOf(TransactionRolledBackException.class);
        for (String text : List.of("a1", "a2")) {
            expect(consumer, text);
            worker.session.commit();
        }
        admin().awaitStored("orders", 0);
    }

    @Test
    void unitGoesOnOnceItsHeadHasMovedOrExpired() throws Exception {
        start(queue("orders", "redelivery: {limit: 0}, errorDestination: failed"), queue("failed"));
        sendUnits("a1");
        client().send(ORDERS, "a2", group("a"), delay(HOUR), timeToLive(200));
        sendUnits("a3");
        Client worker = transacted();
        MessageConsumer consumer = worker.consumer(ORDERS);
        expect(consumer, "a1");
        worker.session.rollback();
        expect(consumer, "a3");
    }

    @Test
    void selectorCannotTakeAMessageOutOfTurn() throws Exception {
        start(queue("orders"));
        Client client = client();
        client.send(ORDERS, "a1", group("a"), property("step", 1));
        client.send(ORDERS, "a2", group("a"), property("step", 2));
        MessageConsumer second = client.session.createConsumer(ORDERS, "step = 2");
        assertThat(drain(second)).isEmpty();
        expect(client.session.createConsumer(ORDERS, "step = 1"), "a1");
        expect(second, "a2");
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void competingWorkersThatFailAtRandomStillFinishEachUnitInOrder(boolean sharedSubscription) throws Exception {
        start(queue("orders"), topic("prices"), queue("invoices"));
        for (int seed = 0; seed < 4; seed++) {
            Random random = new Random(seed);
            Client worker = transacted();
            MessageConsumer consumer =
                    sharedSubscription ? worker.session.createSharedConsumer(PRICES, "all") : worker.consumer(ORDERS);
            consumer.setMessageListener(message -> forwardOrFail(worker, message, random.nextInt(5) == 0));
        }
        Client client = client();
        List<String> units = List.of("a", "b", "c", "d", "e");
        for (String step : numbers(40)) {
            for (String unit : units) {
                client.send(sharedSubscription ? PRICES : ORDERS, unit + step, group(unit));
            }
        }
        List<String> finished = take(client.consumer(INVOICES), 200);
        for (String unit : units) {
            assertThat(finished.stream().filter(text -> text.startsWith(unit)).map(text -> text.substring(1)))
                    .isEqualTo(numbers(40));
        }
    }

    private static void forwardOrFail(Client worker, Message message, boolean fail) {
        try {
            worker.send(INVOICES, message.getBody(String.class));
            if (fail) {
                worker.session.rollback();
            } else {
                worker.session.commit();
            }
        } catch (JMSException error) {
            throw new AssertionError(error);
        }
    }

    /** Each text's first letter is its unit. */
    private void sendUnits(String... texts) throws JMSException {
        Client client = client();
        for (String text : texts) {
            client.send(ORDERS, text, group(text.substring(0, 1)));
        }
    }
}
