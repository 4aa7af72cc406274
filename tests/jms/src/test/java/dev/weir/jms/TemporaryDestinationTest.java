package dev.weir.jms;

import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Waiting.PATIENCE;
import static dev.weir.jms.harness.Waiting.eventually;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import dev.weir.jms.harness.Relay;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import java.io.IOException;
import java.util.List;
import org.apache.qpid.jms.JmsOperationTimedOutException;
import org.apache.qpid.jms.JmsQueue;
import org.apache.qpid.protonj2.client.Receiver;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class TemporaryDestinationTest extends BrokerTest {
    @BeforeEach
    void declare() throws IOException {
        start();
    }

    @Test
    void temporaryQueueOutlivesItsSessionAndKeepsMessagesForALateConsumer() throws JMSException {
        Client owner = client();
        TemporaryQueue replies;
        try (Session session = owner.connection.createSession()) {
            replies = session.createTemporaryQueue();
        }
        client().send(replies, "reply");
        expect(owner.consumer(replies), "reply");
    }

    @Test
    void temporaryTopicCopiesToEachSubscriber() throws JMSException {
        Client owner = client();
        TemporaryTopic events = owner.session.createTemporaryTopic();
        List<MessageConsumer> subscribers = List.of(owner.consumer(events), owner.consumer(events));
        client().send(events, "event");
        for (MessageConsumer subscriber : subscribers) {
            expect(subscriber, "event");
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"delete", "close", "cut"})
    void temporaryQueueEndsWithItsOwnerAndTakesItsMessagesAlong(String ending) throws Exception {
        Relay relay = relay();
        Client owner = clientAt(relay.url(), AUTO_ACKNOWLEDGE);
        TemporaryQueue replies = owner.session.createTemporaryQueue();
        Queue address = new JmsQueue(replies.getQueueName());
        Client other = client();
        other.send(address, "never read");
        admin().awaitStored(address.getQueueName(), 1);

        switch (ending) {
            case "delete" -> replies.delete();
            case "close" -> owner.close();
            default -> relay.cut();
        }
        eventually(() -> assertThat(admin().destination(address.getQueueName())).isNull());
        eventually(() -> assertThat(admin().status().requiredAt("/stored/messages").asInt()).isZero());
        assertThatThrownBy(() -> other.send(address, "on the old producer"))
                .isInstanceOf(JMSException.class)
                .isNotInstanceOf(JmsOperationTimedOutException.class);
        assertThatThrownBy(() -> client().producer(address)).isInstanceOf(InvalidDestinationException.class);
    }

    @Test
    void temporaryQueueDoesNotSurviveACrash() throws Exception {
        Client owner = client();
        TemporaryQueue replies = owner.session.createTemporaryQueue();
        owner.send(replies, "never read");
        broker.crashAndRestart();
        assertThat(admin().status().required("destinations")).isEmpty();
        assertThat(admin().status().requiredAt("/stored/messages").asInt()).isZero();
        assertThat(client().session.createTemporaryQueue().getQueueName()).isNotEqualTo(replies.getQueueName());
    }

    @Test
    void onlyItsOwnConnectionConsumesFromATemporaryQueue() throws JMSException {
        // As a plain queue, because the client itself refuses another connection's TemporaryQueue.
        Queue address = new JmsQueue(client().session.createTemporaryQueue().getQueueName());
        assertThatThrownBy(() -> client().consumer(address)).isInstanceOf(JMSSecurityException.class);
    }

    @Test
    void jmsRepliesToAnAmqpClientsDynamicReceiver() throws Exception {
        Receiver receiver = amqp(null).openDynamicReceiver();
        client().send(new JmsQueue(receiver.address()), "reply");
        assertThat(receiver.receive(PATIENCE.toMillis(), MILLISECONDS).message().body()).isEqualTo("reply");
    }
}
