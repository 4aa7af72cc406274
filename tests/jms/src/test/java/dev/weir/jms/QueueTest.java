package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.delay;
import static dev.weir.jms.harness.Client.Option.priority;
import static dev.weir.jms.harness.Client.Option.property;
import static dev.weir.jms.harness.Client.Option.timeToLive;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Receiving.deliveryCount;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.next;
import static dev.weir.jms.harness.Receiving.numbers;
import static dev.weir.jms.harness.Receiving.take;
import static jakarta.jms.DeliveryMode.PERSISTENT;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static jakarta.jms.Session.DUPS_OK_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class QueueTest extends BrokerTest {
    @BeforeEach
    void declare() throws IOException {
        start(queue("orders"));
    }

    @ParameterizedTest
    @ValueSource(ints = {AUTO_ACKNOWLEDGE, CLIENT_ACKNOWLEDGE, DUPS_OK_ACKNOWLEDGE})
    void acknowledgedMessagesLeaveInSendOrder(int mode) throws JMSException {
        // More than the prefetch of 1000, so that credit is renewed.
        List<String> sent = numbers(1200);
        client("jms.forceAsyncSend=true").sendAll(ORDERS, sent);
        MessageConsumer consumer = client(mode).consumer(ORDERS);
        for (String text : sent) {
            expect(consumer, text).acknowledge();
        }
        admin().awaitStored("orders", 0);
    }

    @Test
    void competingListenersEachGetAShareAndNoMessageTwice() throws JMSException {
        List<List<String>> shares = List.of(new CopyOnWriteArrayList<>(), new CopyOnWriteArrayList<>());
        for (List<String> share : shares) {
            JMSContext context = closeLater(connectionFactory(broker.url()).createContext());
            context.createConsumer(ORDERS).setMessageListener(message -> share.add(text(message)));
        }
        client().sendAll(ORDERS, numbers(200));
        admin().awaitStored("orders", 0);
        assertThat(shares).noneMatch(List::isEmpty);
        assertThat(shares.stream().flatMap(List::stream)).containsExactlyInAnyOrderElementsOf(numbers(200));
    }

    @Test
    void consumerWithoutPrefetchTakesOnlyWhatItAsksFor() throws JMSException {
        client().sendAll(ORDERS, numbers(3));
        MessageConsumer first = client(NO_PREFETCH).consumer(ORDERS);
        MessageConsumer second = client(NO_PREFETCH).consumer(ORDERS);
        expect(first, "0");
        expect(second, "1");
        expect(first, "2");
        assertThat(second.receive(50)).isNull();
    }

    /** As Spring's JmsTemplate receives. Each consumer closes while the broker is still filling its prefetch. */
    @ParameterizedTest
    @ValueSource(ints = {AUTO_ACKNOWLEDGE, CLIENT_ACKNOWLEDGE, SESSION_TRANSACTED})
    void consumerForEachMessageKeepsOrderAndStrandsNothing(int mode) throws JMSException {
        Client loader = transacted();
        for (String text : numbers(300)) {
            loader.send(ORDERS, "x".repeat(4096), property("number", text));
        }
        loader.session.commit();
        Client client = client(mode);
        for (String text : numbers(30)) {
            try (MessageConsumer consumer = client.consumer(ORDERS)) {
                Message message = next(consumer);
                assertThat(message.getStringProperty("number")).isEqualTo(text);
                assertThat(deliveryCount(message)).isOne();
                message.acknowledge();
                if (mode == SESSION_TRANSACTED) {
                    client.session.commit();
                }
            }
        }
        admin().awaitFigure("orders", "/states/visible", 270);
    }

    @Test
    void presettledSendsAndDeliveriesFlow() throws JMSException {
        Client client = client("jms.presettlePolicy.presettleAll=true");
        client.sendAll(ORDERS, numbers(50));
        assertThat(take(client.consumer(ORDERS), 50)).isEqualTo(numbers(50));
        admin().awaitStored("orders", 0);
    }

    @Test
    void headersArriveAsSent() throws JMSException {
        Client client = client();
        Message sent = client.send(ORDERS, "order", priority(7), timeToLive(HOUR), (producer, message) -> {
            message.setJMSCorrelationID("request-1");
            message.setJMSType("purchase");
            message.setJMSReplyTo(PRICES);
        });
        Message received = expect(client.consumer(ORDERS), "order");
        assertThat(received.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
        assertThat(received.getJMSTimestamp()).isEqualTo(sent.getJMSTimestamp());
        assertThat(received.getJMSExpiration()).isEqualTo(sent.getJMSExpiration());
        assertThat(received.getJMSPriority()).isEqualTo(7);
        assertThat(received.getJMSDeliveryMode()).isEqualTo(PERSISTENT);
        assertThat(received.getJMSCorrelationID()).isEqualTo("request-1");
        assertThat(received.getJMSType()).isEqualTo("purchase");
        assertThat(received.getJMSReplyTo()).isEqualTo(PRICES);
        assertThat(received.getJMSDestination()).isEqualTo(ORDERS);
        assertThat(received.getJMSRedelivered()).isFalse();
        assertThat(deliveryCount(received)).isOne();
    }

    @Test
    void browserShowsEveryMessageInDeliveryOrderAndTakesNone() throws JMSException {
        Client client = client("jms.forceAsyncSend=true", "jms.prefetchPolicy.queueBrowserPrefetch=100");
        assertThat(client.browse(ORDERS, null)).isEmpty();
        client.sendAll(ORDERS, numbers(450));
        client.send(ORDERS, "urgent", priority(9));
        admin().awaitStored("orders", 451);

        List<String> browsed = client.browse(ORDERS, null);
        assertThat(browsed).hasSize(451).startsWith("urgent", "0", "1");
        assertThat(client.browse(ORDERS, "JMSPriority = 9")).containsExactly("urgent");
        MessageConsumer consumer = client.consumer(ORDERS);
        for (String text : browsed) {
            assertThat(expect(consumer, text).getJMSRedelivered()).isFalse();
        }
    }

    @Test
    void browserLeavesOutMessagesThatAreUncommittedOrNotYetDue() throws JMSException {
        Client client = client();
        client.send(ORDERS, "later", delay(HOUR));
        transacted().send(ORDERS, "uncommitted");
        client.send(ORDERS, "now");
        admin().awaitStored("orders", 3);
        assertThat(client.browse(ORDERS, null)).containsExactly("now");
    }

    private static String text(Message message) {
        try {
            return message.getBody(String.class);
        } catch (JMSException error) {
            throw new AssertionError(error);
        }
    }
}
