package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.deliveryMode;
import static dev.weir.jms.harness.Manifests.broker;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.quota;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Waiting.PATIENCE;
import static dev.weir.jms.harness.Waiting.eventually;
import static jakarta.jms.DeliveryMode.NON_PERSISTENT;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.Destination;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.ResourceAllocationException;
import jakarta.jms.ResourceAllocationRuntimeException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.qpid.jms.JmsQueue;
import org.apache.qpid.jms.JmsTopic;
import org.junit.jupiter.api.Test;

/** Which exception a refusal becomes. Logins, permissions, client ids and commits are with their own topics. */
class ErrorMappingTest extends BrokerTest {
    @Test
    void fullQueueThrowsResourceAllocationAndTheProducerGoesOn() throws Exception {
        start(queue("orders", "messages: {maximum: 1}"));
        Client client = client();
        client.send(ORDERS, "fits");
        assertRefusedBy("messages.maximum", client, ORDERS, "does not fit");
        assertThat(client.drain(ORDERS)).containsExactly("fits");
        admin().awaitStored("orders", 0);
        client.send(ORDERS, "fits again");
    }

    @Test
    void oversizedMessageThrowsResourceAllocationAndTheProducerGoesOn() throws Exception {
        start(queue("orders", "maximumMessageSize: 1Ki"));
        Client client = client();
        assertRefusedBy("maximumMessageSize", client, ORDERS, "x".repeat(1025));
        assertRefusedBy("maximumMessageSize", client, ORDERS, "x".repeat(3 << 20));
        client.send(ORDERS, "x".repeat(1024));
        admin().awaitStored("orders", 1);
    }

    @Test
    void everyOtherLimitThrowsResourceAllocationByName() throws Exception {
        start(
                broker("allowAnonymous: true, bytes: {maximum: 100}"),
                queue("orders", "bytes: {maximum: 10}"),
                quota("none", "messagesMaximum: 0"),
                queue("invoices", "quotaRef: {name: none}"),
                queue("failed"));
        Client client = client();
        assertRefusedBy("bytes.maximum", client, ORDERS, "x".repeat(11));
        assertRefusedBy("quota.messagesMaximum", client, INVOICES, "x");
        assertRefusedBy("broker.bytes.maximum", client, FAILED, "x".repeat(101));
    }

    @Test
    void simplifiedApiThrowsTheUncheckedTwin() throws Exception {
        start(queue("orders", "messages: {maximum: 0}"));
        JMSContext context = closeLater(connectionFactory(broker.url()).createContext());
        assertThatThrownBy(() -> context.createProducer().send(ORDERS, "refused"))
                .isInstanceOf(ResourceAllocationRuntimeException.class);
    }

    @Test
    void refusedNonPersistentSendReachesTheExceptionListener() throws Exception {
        start(queue("orders", "messages: {maximum: 0}"));
        Client client = client();
        CompletableFuture<JMSException> heard = new CompletableFuture<>();
        client.connection.setExceptionListener(heard::complete);
        client.send(ORDERS, "refused", deliveryMode(NON_PERSISTENT));
        assertThat(heard.get(PATIENCE.toMillis(), MILLISECONDS)).isInstanceOf(ResourceAllocationException.class);
    }

    @Test
    void refusedPresettledSendClosesItsProducer() throws Exception {
        start(queue("orders", "messages: {maximum: 0}"));
        Client client = client("jms.presettlePolicy.presettleProducers=true");
        MessageProducer producer = client.producer(ORDERS);
        producer.send(client.session.createMessage());
        eventually(() -> assertThatThrownBy(producer::getDestination)
                .isInstanceOf(jakarta.jms.IllegalStateException.class)
                .hasStackTraceContaining("amqp:resource-limit-exceeded"));
    }

    @Test
    void undeclaredAddressOrWrongKindIsAnInvalidDestination() throws Exception {
        start(queue("orders"), topic("prices"));
        Client client = client();
        MessageProducer anonymous = client.session.createProducer(null);
        List<Destination> wrongs =
                List.of(INVOICES, new JmsTopic("rates"), new JmsTopic("orders"), new JmsQueue("prices"));
        for (Destination wrong : wrongs) {
            assertThatThrownBy(() -> client.producer(wrong)).isInstanceOf(InvalidDestinationException.class);
            assertThatThrownBy(() -> client.consumer(wrong)).isInstanceOf(InvalidDestinationException.class);
            assertThatThrownBy(() -> anonymous.send(wrong, client.session.createMessage()))
                    .isInstanceOf(InvalidDestinationException.class);
        }
        assertThatThrownBy(() -> client.browse(INVOICES, null)).isInstanceOf(InvalidDestinationException.class);
        anonymous.send(ORDERS, client.session.createTextMessage("still usable"));
        assertThat(client.drain(ORDERS)).containsExactly("still usable");
    }

    @Test
    void deletingAQueueClosesItsConsumersAndSparesTheSession() throws Exception {
        start(queue("orders"), queue("invoices"));
        Client client = client();
        MessageConsumer consumer = client.consumer(ORDERS);
        broker.apply(queue("invoices"));
        eventually(() -> assertThatThrownBy(consumer::getMessageSelector)
                .isInstanceOf(jakarta.jms.IllegalStateException.class));
        client.send(INVOICES, "invoice");
        assertThat(client.drain(INVOICES)).containsExactly("invoice");
    }

    private static void assertRefusedBy(String limit, Client client, Queue queue, String text) {
        assertThatThrownBy(() -> client.send(queue, text))
                .isInstanceOf(ResourceAllocationException.class)
                .hasMessageContaining(limit);
    }
}
