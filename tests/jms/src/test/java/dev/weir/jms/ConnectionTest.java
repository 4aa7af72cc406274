package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.delay;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.numbers;
import static dev.weir.jms.harness.Waiting.PATIENCE;
import static dev.weir.jms.harness.Waiting.eventually;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import dev.weir.jms.harness.Relay;
import jakarta.jms.Connection;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class ConnectionTest extends BrokerTest {
    @BeforeEach
    void declare() throws IOException {
        start(queue("orders"));
    }

    @Test
    void clientIdBelongsToOneConnectionAtATime() throws JMSException {
        Client first = client("jms.clientID=billing");
        assertThatThrownBy(() -> client("jms.clientID=billing")).isInstanceOf(InvalidClientIDException.class);
        Connection late = closeLater(connectionFactory(broker.url()).createConnection());
        assertThatThrownBy(() -> late.setClientID("billing")).isInstanceOf(InvalidClientIDException.class);

        first.send(ORDERS, "from the first holder");
        first.close();
        assertThat(client("jms.clientID=billing").drain(ORDERS)).containsExactly("from the first holder");
    }

    @Test
    void clientIdIsFreedWhenItsConnectionIsCut() throws Exception {
        Relay relay = relay();
        clientAt(relay.url(), AUTO_ACKNOWLEDGE, "jms.clientID=billing");
        relay.cut();
        eventually(() -> assertThat(admin().status().required("connections").asInt()).isZero());
        assertThat(client("jms.clientID=billing").connection.getClientID()).isEqualTo("billing");
    }

    @Test
    void quietConnectionOutlivesTheClientsIdleTimeout() throws JMSException {
        Client client = client("amqp.idleTimeout=4000");
        MessageConsumer consumer = client.consumer(ORDERS);
        client.send(ORDERS, "after the silence", delay(5000));
        expect(consumer, "after the silence");
    }

    @Test
    void anonymousClientMaySkipSasl() throws JMSException {
        Client client = client("amqp.saslLayer=false");
        client.send(ORDERS, "bare");
        expect(client.consumer(ORDERS), "bare");
    }

    @Test
    void deliveryIsCutToTheClientsFrameSize() throws JMSException {
        String text = String.join(" ", numbers(20_000));
        client().send(ORDERS, text);
        expect(client("amqp.maxFrameSize=1024").consumer(ORDERS), text);
    }

    @Test
    void exceptionListenerHearsOfABrokerThatStops() throws Exception {
        CompletableFuture<JMSException> heard = new CompletableFuture<>();
        client().connection.setExceptionListener(heard::complete);
        broker.stop();
        assertThat(heard.get(PATIENCE.toMillis(), MILLISECONDS)).hasMessageContaining("amqp:connection:forced");
    }
}
