package dev.weir.jms.interop;

import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Waiting.PATIENCE;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Child;
import dev.weir.jms.harness.Client;
import jakarta.jms.Destination;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import org.apache.qpid.protonj2.client.Message;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** What AMQP clients do when nobody has set them up to resemble JMS. */
class DefaultSettingsTest extends BrokerTest {
    private Peers peers;

    @BeforeEach
    void startBroker() throws Exception {
        start(queue("orders"), queue("invoices"), topic("prices"));
        peers = new Peers(folder, broker.port());
    }

    @Test
    void rheaReceivesALargeMessageThatHasOnlyABody() throws Exception {
        Peers.finish(peers.rhea("rhea-large.js"));
        admin().awaitStored("orders", 0);
    }

    @Test
    void goAmqpReceivesALargeMessageThatHasOnlyABody() throws Exception {
        Peers.finish(peers.goAmqp("large"));
        admin().awaitStored("orders", 0);
    }

    @Test
    void protonj2ReceivesALargeMessageThatHasOnlyABody() throws Exception {
        var connection = amqp(null);
        connection.openSender("orders").send(Message.create(Samples.LARGE));
        var delivery = connection.openReceiver("orders").receive(PATIENCE.toMillis(), MILLISECONDS);
        assertThat(delivery.<byte[]>message().body()).isEqualTo(Samples.LARGE);
    }

    @Test
    void goAmqpDrainsItsCreditAndGoesOnReceiving() throws Exception {
        Peers.finish(peers.goAmqp("drain"));
        admin().awaitStored("orders", 0);
    }

    /** The first request names a temporary queue, and the second a declared one. */
    @Test
    void jmsSubscriberRepliesToTheQueueOfAProtonRequester() throws Exception {
        Client client = client();
        MessageConsumer requests = client.consumer(PRICES);
        try (Child requester = peers.proton("proton_requester.py")) {
            for (int request = 0; request < 2; request++) {
                Destination replyTo = expect(requests, "request").getJMSReplyTo();
                assertThat(replyTo).isInstanceOf(Queue.class);
                client.send(replyTo, "reply");
            }
            requester.awaitSuccess();
        }
    }
}
