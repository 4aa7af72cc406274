package dev.weir.jms;

import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.take;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import dev.weir.jms.harness.Pods;
import dev.weir.jms.harness.Relay;
import dev.weir.jms.harness.Waiting;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TransactionRolledBackException;
import java.io.IOException;
import java.net.URI;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A client with a `failover:` URL, whose Service leads it first to member 1 and then to member 2. */
class MemberFailoverTest extends BrokerTest {
    private final AtomicInteger member = new AtomicInteger(1);
    private Pods pods;
    private List<String> urls;
    private Relay service;

    @BeforeEach
    void startMembers() throws IOException {
        pods = closeLater(new Pods(folder, "members"));
        urls = pods.urls();
        service = closeLater(new Relay(() -> URI.create(urls.get(member.get())).getPort()));
    }

    private Client failingOver(int sessionMode) throws JMSException {
        return clientAt("failover:(" + service.url() + ")", sessionMode, "failover.maxReconnectDelay=100");
    }

    private Client direct(int index) throws JMSException {
        return clientAt(urls.get(index), Session.AUTO_ACKNOWLEDGE);
    }

    private static int depth(Client client) throws JMSException {
        try (var browser = client.session.createBrowser(ORDERS)) {
            Enumeration<?> messages = browser.getEnumeration();
            return Collections.list(messages).size();
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void sendThatIsReplayedToAnotherMemberIsStoredOnce(boolean firstMemberCrashes) throws Exception {
        Client client = failingOver(Session.AUTO_ACKNOWLEDGE);
        MessageProducer producer = client.session.createProducer(ORDERS);
        service.loseAnswers();
        FutureTask<Void> sending = new FutureTask<>(() -> {
            producer.send(client.session.createTextMessage("in doubt"));
            producer.send(client.session.createTextMessage("next"));
            return null;
        });
        new Thread(sending).start();
        Client watcher = direct(0);
        Waiting.eventually(() -> assertThat(depth(watcher)).isEqualTo(1));
        member.set(2);
        if (firstMemberCrashes) {
            pods.ask("kill 1");
            pods.ask("start 1");
        } else {
            service.cut();
        }
        sending.get();
        Waiting.eventually(() -> assertThat(depth(watcher)).isEqualTo(2));
        assertThat(take(watcher.consumer(ORDERS), 2)).containsExactlyInAnyOrder("in doubt", "next");
    }

    @ParameterizedTest
    @ValueSource(strings = {"stop 1", "kill 1"})
    void producerGoesOnWhileItsFirstMemberStaysAway(String fault) throws Exception {
        Client client = failingOver(Session.AUTO_ACKNOWLEDGE);
        MessageProducer producer = client.session.createProducer(ORDERS);
        member.set(2);
        pods.ask(fault);
        producer.send(client.session.createTextMessage("after"));
        expect(direct(2).consumer(ORDERS), "after");
    }

    @Test
    void rollbackAfterTheFailoverUsesUpNoRedelivery() throws Exception {
        Client client = failingOver(Session.SESSION_TRANSACTED);
        Queue strict = client.session.createQueue("strict");
        MessageConsumer consumer = client.consumer(strict);
        direct(1).send(strict, "first");
        expect(consumer, "first");
        member.set(2);
        pods.ask("kill 1");
        direct(2).send(strict, "second");
        expect(consumer, "second");
        assertThatThrownBy(client.session::commit).isInstanceOf(TransactionRolledBackException.class);
        client.close();
        pods.ask("start 1");
        assertThat(take(direct(0).consumer(strict), 2)).containsExactlyInAnyOrder("first", "second");
    }
}
