package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.group;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.numbers;
import static dev.weir.jms.harness.Receiving.take;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import dev.weir.jms.harness.Pods;
import dev.weir.jms.harness.Waiting;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** One broker of three members, with each client on the member that the test names. */
class MembersTest extends BrokerTest {
    private List<String> urls;

    @BeforeEach
    void startMembers() throws IOException {
        urls = closeLater(new Pods(folder, "members")).urls();
    }

    private Client on(int member, String... options) throws JMSException {
        return clientAt(urls.get(member), Session.AUTO_ACKNOWLEDGE, options);
    }

    @Test
    void transactedWorkerRepliesToATemporaryQueueOnAnotherMember() throws Exception {
        Client asker = on(1);
        Client worker = clientAt(urls.get(2), Session.SESSION_TRANSACTED);
        TemporaryQueue replies = asker.session.createTemporaryQueue();
        MessageConsumer requests = worker.consumer(ORDERS);
        for (String text : numbers(3)) {
            asker.send(ORDERS, text, group("unit"), (producer, message) -> message.setJMSReplyTo(replies));
        }
        for (boolean commits : List.of(false, true)) {
            for (String text : numbers(3)) {
                Message request = expect(requests, text);
                assertThat(request.getJMSRedelivered()).isEqualTo(commits);
                worker.send(request.getJMSReplyTo(), commits ? text : "rolled back");
            }
            if (commits) {
                worker.session.commit();
            } else {
                worker.session.rollback();
            }
        }
        assertThat(take(asker.consumer(replies), 3)).isEqualTo(numbers(3));
    }

    @Test
    void durableSubscriberKeepsItsIdAndItsPlaceFromMemberToMember() throws Exception {
        try (Client first = on(1, "jms.clientID=app")) {
            first.session.createDurableConsumer(PRICES, "all");
            assertThatThrownBy(() -> on(2, "jms.clientID=app")).isInstanceOf(InvalidClientIDException.class);
        }
        on(2).sendAll(PRICES, numbers(60));
        List<String> received = new ArrayList<>();
        for (int member : List.of(1, 2, 0, 1)) {
            try (Client client = on(member, "jms.clientID=app")) {
                received.addAll(take(client.session.createDurableConsumer(PRICES, "all"), 10));
            }
        }
        Session last = on(2, "jms.clientID=app").session;
        while (received.size() < 60) {
            try (MessageConsumer consumer = last.createDurableConsumer(PRICES, "all")) {
                received.addAll(take(consumer, 2));
            }
        }
        assertThat(received).isEqualTo(numbers(60));
        last.unsubscribe("all");
        assertThatThrownBy(() -> last.unsubscribe("all")).isInstanceOf(InvalidDestinationException.class);
    }

    @Test
    void sharedSubscriptionGivesEachMessageToOneMemberAndNoLocalHolds() throws Exception {
        List<String> shared = new CopyOnWriteArrayList<>();
        for (int member : List.of(1, 2)) {
            on(member).session.createSharedConsumer(PRICES, "pool").setMessageListener(message -> {
                try {
                    shared.add(message.getBody(String.class));
                } catch (JMSException error) {
                    shared.add(error.toString());
                }
            });
        }
        Client publisher = on(1);
        MessageConsumer others = publisher.session.createConsumer(PRICES, null, true);
        publisher.sendAll(PRICES, numbers(50));
        Waiting.eventually(() -> assertThat(shared).containsExactlyInAnyOrderElementsOf(numbers(50)));
        on(2).send(PRICES, "from another");
        expect(others, "from another");
    }
}
