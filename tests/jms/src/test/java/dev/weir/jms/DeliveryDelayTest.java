package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.delay;
import static dev.weir.jms.harness.Client.Option.timeToLive;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.drain;
import static dev.weir.jms.harness.Receiving.expect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import java.io.IOException;
import java.util.Date;
import java.util.List;
import org.apache.qpid.protonj2.client.Sender;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class DeliveryDelayTest extends BrokerTest {
    @BeforeEach
    void declare() throws IOException {
        start(queue("orders"), topic("prices"));
    }

    @Test
    void messageWaitsForItsDeliveryTimeAndHoldsNoOtherBack() throws JMSException {
        Client client = client();
        for (Destination destination : List.of(ORDERS, PRICES)) {
            MessageConsumer consumer = client.consumer(destination);
            client.send(destination, "much later", delay(HOUR));
            client.send(destination, "now");
            Message sent = client.send(destination, "soon", delay(400));
            expect(consumer, "now");
            assertThat(expect(consumer, "soon").getJMSDeliveryTime()).isEqualTo(sent.getJMSDeliveryTime());
            assertThat(System.currentTimeMillis()).isGreaterThanOrEqualTo(sent.getJMSDeliveryTime());
            assertThat(drain(consumer)).isEmpty();
        }
    }

    @Test
    void delayHoldsThroughACommitAndACrash() throws Exception {
        Client client = transacted();
        client.send(ORDERS, "much later", delay(HOUR));
        Message sent = client.send(ORDERS, "soon", delay(1000));
        client.session.commit();
        broker.crashAndRestart();

        MessageConsumer consumer = client().consumer(ORDERS);
        expect(consumer, "soon");
        assertThat(System.currentTimeMillis()).isGreaterThanOrEqualTo(sent.getJMSDeliveryTime());
        admin().awaitStates("orders", "delayed");
    }

    @Test
    void timesBeyondAnyCalendarNeverCome() throws Exception {
        Client client = client();
        for (long far : new long[] {1L << 50, 1L << 62, Long.MAX_VALUE - System.currentTimeMillis() - HOUR}) {
            client.send(ORDERS, "never due", delay(far));
            client.send(ORDERS, "never expires", timeToLive(far));
        }
        broker.crashAndRestart();
        assertThat(client().drain(ORDERS)).containsExactly("never expires", "never expires", "never expires");
        admin().awaitStates("orders", "delayed", "delayed", "delayed");
    }

    @Test
    void amqpClientsDelayByAnnotation() throws Exception {
        Sender sender = amqp(null).openSender("orders");
        long due = System.currentTimeMillis() + HOUR;
        sender.send(amqpMessage("at").annotation("x-opt-delivery-time", new Date(due)));
        sender.send(amqpMessage("in").annotation("x-opt-delivery-delay", HOUR));
        admin().awaitStates("orders", "delayed", "delayed");
    }
}
