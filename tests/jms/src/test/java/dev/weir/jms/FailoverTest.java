package dev.weir.jms;

import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.next;
import static dev.weir.jms.harness.Receiving.numbers;
import static dev.weir.jms.harness.Waiting.eventually;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import dev.weir.jms.harness.Relay;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TransactionRolledBackException;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FailoverTest extends BrokerTest {
    private static final String QUICKLY = "failover.reconnectDelay=50&failover.useReconnectBackOff=false";

    private Relay relay;

    @BeforeEach
    void declare() throws IOException {
        start(queue("orders"), queue("invoices"), queue("strict", "redelivery: {limit: 0}"), topic("prices"));
        relay = relay();
    }

    @Test
    void clientPassesOverAServerThatIsDown() throws Exception {
        Relay down = closeLater(new Relay(() -> 0));
        Client client = clientAt("failover:(" + down.url() + "," + relay.url() + ")", AUTO_ACKNOWLEDGE, QUICKLY);
        client.send(ORDERS, "order");
        expect(client.consumer(ORDERS), "order");
    }

    @ParameterizedTest
    @ValueSource(strings = {"crash", "stop", "cut"})
    void producersConsumersAndSubscriptionsCarryOn(String fault) throws Exception {
        Client client = failingOver(AUTO_ACKNOWLEDGE, "jms.clientID=app");
        MessageConsumer subscriber = client.session.createDurableConsumer(PRICES, "all");
        MessageConsumer invoices = client.consumer(INVOICES);
        client.send(ORDERS, "before");
        inflict(fault, relay);
        client().send(PRICES, "price");
        client().send(INVOICES, "invoice");
        expect(subscriber, "price");
        expect(invoices, "invoice");
        client.send(ORDERS, "after");
        assertThat(client.drain(ORDERS)).containsExactly("before", "after");
    }

    @Test
    void temporaryQueueIsUsableAgainAfterReconnecting() throws Exception {
        Client client = failingOver(AUTO_ACKNOWLEDGE);
        TemporaryQueue replies = client.session.createTemporaryQueue();
        MessageConsumer consumer = client.consumer(replies);
        broker.crashAndRestart();
        // The queue comes back under a new name, which only a send made after reconnecting can carry.
        client.send(INVOICES, "reconnected");
        client.send(ORDERS, "request", (producer, message) -> message.setJMSReplyTo(replies));

        Client service = client();
        service.send(expect(service.consumer(ORDERS), "request").getJMSReplyTo(), "reply");
        expect(consumer, "reply");
    }

    @Test
    void responderReconnectsAlthoughItHasAProducerOnATemporaryQueueThatIsGone() throws Exception {
        Client responder = failingOver(AUTO_ACKNOWLEDGE, "jms.closeLinksThatFailOnReconnect=true");
        MessageConsumer requests = responder.consumer(ORDERS);
        responder.producer(client().session.createTemporaryQueue());
        broker.crashAndRestart();
        client().send(ORDERS, "request");
        expect(requests, "request");
    }

    @Test
    void transactionInterruptedByACrashIsReportedRolledBack() throws Exception {
        Client worker = failingOver(SESSION_TRANSACTED);
        worker.send(ORDERS, "interrupted");
        admin().awaitStored("orders", 1);
        broker.crashAndRestart();
        assertThatThrownBy(worker.session::commit).isInstanceOf(TransactionRolledBackException.class);
        admin().awaitStored("orders", 0);

        // The client may also give up a transaction that it began while reconnecting.
        eventually(() -> assertThatCode(() -> {
            worker.send(ORDERS, "repeated");
            worker.session.commit();
        }).doesNotThrowAnyException());
        assertThat(client().drain(ORDERS)).containsExactly("repeated");
    }

    @ParameterizedTest
    @ValueSource(strings = {"crash", "stop"})
    void workerThatNeverFailsCommitsEachMessageOnceAndUsesUpNoRedelivery(String fault) throws Exception {
        Client worker = failingOver(SESSION_TRANSACTED);
        Queue strict = worker.session.createQueue("strict");
        client().sendAll(strict, numbers(10));
        MessageConsumer consumer = worker.consumer(strict);
        expect(consumer, "0");
        admin().awaitStates("strict", states("receive transaction", 9));
        if (fault.equals("crash")) {
            broker.crashAndRestart();
        } else {
            broker.stop();
            broker.start();
        }
        // The interrupted transaction goes on to receive on the new connection, with the rest in its prefetch.
        admin().awaitStates("strict", states("receive", 9));
        expect(consumer, "0");
        assertThatThrownBy(worker.session::commit).isInstanceOf(TransactionRolledBackException.class);

        List<String> committed = new ArrayList<>();
        while (committed.size() < 10) {
            String text = next(consumer).getBody(String.class);
            try {
                worker.session.commit();
                committed.add(text);
            } catch (TransactionRolledBackException stale) {
                // The client had kept a message that it had given back, so that message comes again.
            }
        }
        assertThat(committed).containsExactlyInAnyOrderElementsOf(numbers(10));
        admin().awaitStored("strict", 0);
    }

    @Test
    void sendWhoseAnswerWasLostIsStoredOnce() throws Exception {
        Client client = failingOver(AUTO_ACKNOWLEDGE);
        MessageProducer producer = client.producer(ORDERS);
        relay.loseAnswers();
        FutureTask<Void> send = new FutureTask<>(() -> {
            producer.send(client.session.createTextMessage("order"));
            return null;
        });
        new Thread(send).start();
        admin().awaitStored("orders", 1);
        relay.cut();
        send.get();
        assertThat(client().drain(ORDERS)).containsExactly("order");
    }

    @Test
    void clientWhoseSocketIsResetOnItsSideOnlyGetsItsIdAndSubscriptionBack() throws Exception {
        Client client = failingOver(AUTO_ACKNOWLEDGE, "jms.clientID=app");
        MessageConsumer subscriber = client.session.createDurableConsumer(PRICES, "all");
        relay.cutClientsOnly();
        client().send(PRICES, "price");
        client.send(ORDERS, "after");
        expect(subscriber, "price");
    }

    /** The states of a first message, and of so many more that are with a consumer. */
    private static String[] states(String first, int more) {
        return Stream.concat(Stream.of(first), Collections.nCopies(more, "receive").stream()).toArray(String[]::new);
    }

    private Client failingOver(int sessionMode, String... options) throws JMSException {
        String[] all = Stream.concat(Stream.of(QUICKLY), Stream.of(options)).toArray(String[]::new);
        return clientAt("failover:(" + relay.url() + ")", sessionMode, all);
    }
}
