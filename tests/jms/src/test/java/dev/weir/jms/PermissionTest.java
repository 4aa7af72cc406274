package dev.weir.jms;

import static dev.weir.jms.harness.Manifests.broker;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Manifests.user;
import static dev.weir.jms.harness.Receiving.drain;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Waiting.PATIENCE;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import java.io.IOException;
import org.apache.qpid.protonj2.client.DeliveryState;
import org.apache.qpid.protonj2.client.Tracker;
import org.apache.qpid.protonj2.client.exceptions.ClientException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class PermissionTest extends BrokerTest {
    @BeforeEach
    void declare() throws IOException {
        start(
                broker(""),
                queue("orders"),
                queue("invoices"),
                topic("prices"),
                user("shop", "permissions: [{address: 'ord*', allow: [Send]}]"),
                user("billing", "permissions: [{address: '*', allow: [Receive]}]"),
                user("audit", "permissions: [{address: orders, allow: [Browse]}]"),
                user("gateway", "permissions: [{address: orders, allow: [Send, Impersonate]}]"));
    }

    @Test
    void sendingReceivingAndBrowsingEachTakeTheirOwnPermission() throws JMSException {
        Client shop = client(as("shop"));
        Client billing = client(as("billing"));
        Client audit = client(as("audit"));
        assertThatThrownBy(() -> shop.producer(INVOICES)).isInstanceOf(JMSSecurityException.class);
        assertThatThrownBy(() -> shop.consumer(ORDERS)).isInstanceOf(JMSSecurityException.class);
        assertThatThrownBy(() -> shop.consumer(PRICES)).isInstanceOf(JMSSecurityException.class);
        assertThatThrownBy(() -> shop.browse(ORDERS, null)).isInstanceOf(JMSSecurityException.class);
        assertThatThrownBy(() -> billing.producer(ORDERS)).isInstanceOf(JMSSecurityException.class);
        assertThatThrownBy(() -> audit.consumer(ORDERS)).isInstanceOf(JMSSecurityException.class);

        shop.send(ORDERS, "order");
        assertThat(audit.browse(ORDERS, null)).containsExactly("order");
        assertThat(billing.drain(ORDERS)).containsExactly("order");
    }

    @Test
    void anonymousProducerIsCheckedOnEverySend() throws JMSException {
        Session session = client(as("shop")).session;
        MessageProducer producer = session.createProducer(null);
        assertThatThrownBy(() -> producer.send(INVOICES, session.createTextMessage("forbidden")))
                .isInstanceOf(JMSSecurityException.class);
        producer.send(ORDERS, session.createTextMessage("allowed"));

        Client billing = client(as("billing"));
        assertThat(billing.drain(INVOICES)).isEmpty();
        assertThat(billing.drain(ORDERS)).containsExactly("allowed");
    }

    @Test
    void unsubscribingTakesReceiveOnTheTopic() throws JMSException {
        try (Client billing = client(as("billing"), "jms.clientID=app")) {
            billing.session.createDurableConsumer(PRICES, "all").close();
        }
        try (Client shop = client(as("shop"), "jms.clientID=app")) {
            assertThatThrownBy(() -> shop.session.unsubscribe("all")).isInstanceOf(JMSSecurityException.class);
        }
        client(as("billing"), "jms.clientID=app").session.unsubscribe("all");
    }

    @Test
    void requestAndReplyNeedNoPermissionOnTheTemporaryQueue() throws JMSException {
        Client shop = client(as("shop"));
        TemporaryQueue replies = shop.session.createTemporaryQueue();
        shop.send(ORDERS, "request", (producer, message) -> message.setJMSReplyTo(replies));

        Client billing = client(as("billing"));
        billing.send(expect(billing.consumer(ORDERS), "request").getJMSReplyTo(), "reply");
        expect(shop.consumer(replies), "reply");
    }

    @Test
    void userMayStateItsOwnId() throws JMSException {
        client(as("shop"), "jms.populateJMSXUserID=true").send(ORDERS, "signed");
        MessageConsumer consumer = client(as("billing")).session.createConsumer(ORDERS, "JMSXUserID = 'shop'");
        assertThat(expect(consumer, "signed").getStringProperty("JMSXUserID")).isEqualTo("shop");
    }

    @Test
    void anothersUserIdTakesImpersonate() throws Exception {
        assertThat(sendWithUserId("shop", "billing")).isEqualTo(DeliveryState.Type.REJECTED);
        assertThat(sendWithUserId("gateway", "billing")).isEqualTo(DeliveryState.Type.ACCEPTED);

        MessageConsumer consumer = client(as("billing")).consumer(ORDERS);
        assertThat(expect(consumer, "from gateway").getStringProperty("JMSXUserID")).isEqualTo("billing");
        assertThat(drain(consumer)).isEmpty();
    }

    @Test
    void applicationPropertyCannotForgeTheUserIdForSelectors() throws Exception {
        var forged = amqpMessage("forged").property("JMSXUserID", "gateway");
        amqp("shop").openSender("orders").send(forged).awaitSettlement(PATIENCE.toMillis(), MILLISECONDS);
        assertThat(client(as("audit")).browse(ORDERS, "JMSXUserID = 'gateway'")).isEmpty();
    }

    /** Qpid JMS overwrites JMSXUserID on every send, so this takes another client. */
    private DeliveryState.Type sendWithUserId(String login, String userId) throws ClientException {
        var message = amqpMessage("from " + login).userId(userId.getBytes(UTF_8));
        Tracker tracker = amqp(login).openSender("orders").send(message);
        return tracker.awaitSettlement(PATIENCE.toMillis(), MILLISECONDS).remoteState().getType();
    }
}
