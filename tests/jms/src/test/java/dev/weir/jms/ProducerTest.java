package dev.weir.jms;

import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.numbers;
import static dev.weir.jms.harness.Receiving.take;
import static dev.weir.jms.harness.Waiting.PATIENCE;
import static dev.weir.jms.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.CompletionListener;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.ResourceAllocationException;
import jakarta.jms.Session;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;
import org.springframework.jms.connection.CachingConnectionFactory;
import org.springframework.jms.core.JmsTemplate;

class ProducerTest extends BrokerTest {
    /** Records each send's text, or its failure. */
    private static final class Outcomes implements CompletionListener {
        final List<Object> seen = new CopyOnWriteArrayList<>();

        @Override
        public void onCompletion(Message message) {
            try {
                seen.add(message.getBody(String.class));
            } catch (JMSException error) {
                seen.add(error);
            }
        }

        @Override
        public void onException(Message message, Exception error) {
            seen.add(error);
        }
    }

    @Test
    void anonymousProducerReachesEveryKindOfDestinationOverOneLink() throws Exception {
        start(queue("orders"), topic("prices"));
        Client client = client();
        Session session = client.session;
        MessageProducer producer = session.createProducer(null);
        for (Destination to : List.of(ORDERS, PRICES, session.createTemporaryQueue(), session.createTemporaryTopic())) {
            MessageConsumer consumer = client.consumer(to);
            producer.send(to, session.createTextMessage("routed"));
            assertThat(expect(consumer, "routed").getJMSDestination()).isEqualTo(to);
        }
        assertThat(amqp(null).offeredCapabilities()).contains("ANONYMOUS-RELAY");
    }

    @Test
    void asynchronousSendsCompleteInOrderAndAreThenDurable() throws Exception {
        start(queue("orders"));
        Client client = client();
        Outcomes outcomes = new Outcomes();
        MessageProducer producer = client.producer(ORDERS);
        for (String text : numbers(2000)) {
            producer.send(client.session.createTextMessage(text), outcomes);
        }
        eventually(() -> assertThat(outcomes.seen).hasSize(2000));
        assertThat(outcomes.seen).isEqualTo(numbers(2000));

        broker.crashAndRestart();
        assertThat(take(client().consumer(ORDERS), 2000)).isEqualTo(numbers(2000));
    }

    @Test
    void refusedAsynchronousSendReachesItsListenerAndSparesItsNeighbours() throws Exception {
        start(queue("orders", "maximumMessageSize: 10"));
        Client client = client();
        Outcomes outcomes = new Outcomes();
        for (String text : List.of("before", "far too long to fit", "after")) {
            client.producer(ORDERS).send(client.session.createTextMessage(text), outcomes);
        }
        eventually(() -> assertThat(outcomes.seen).hasSize(3));
        assertThat(outcomes.seen).startsWith("before").endsWith("after");
        assertThat(outcomes.seen.get(1)).isInstanceOf(ResourceAllocationException.class);
        assertThat(client.drain(ORDERS)).containsExactly("before", "after");
    }

    @Test
    void springTemplateGetsAReplyThroughACachedConnection() throws Exception {
        start(queue("orders"));
        Client service = client();
        service.consumer(ORDERS).setMessageListener(request -> {
            try {
                service.send(request.getJMSReplyTo(), "re: " + request.getBody(String.class));
            } catch (JMSException error) {
                throw new AssertionError(error);
            }
        });
        CachingConnectionFactory cache = new CachingConnectionFactory(connectionFactory(broker.url()));
        closeLater(cache::destroy);
        JmsTemplate template = new JmsTemplate(cache);
        template.setReceiveTimeout(PATIENCE.toMillis());
        for (String text : numbers(10)) {
            Message reply = template.sendAndReceive(ORDERS, session -> session.createTextMessage(text));
            assertThat(reply.getBody(String.class)).isEqualTo("re: " + text);
        }
    }
}
