package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.property;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.deliveryCount;
import static dev.weir.jms.harness.Receiving.drain;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.numbers;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.util.List;
import org.apache.qpid.jms.JmsTopic;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class SubscriptionTest extends BrokerTest {
    private static final Topic RATES = new JmsTopic("rates");
    private static final String AS_APP = "jms.clientID=app";
    private static final String LOCKED = "amqp:resource-locked";

    private Client publisher;

    @BeforeEach
    void declare() throws Exception {
        start(topic("prices"), topic("rates"));
        publisher = client();
    }

    @Test
    void plainSubscriberGetsWhatIsPublishedWhileItIsThere() throws JMSException {
        publisher.send(PRICES, "before");
        MessageConsumer all = client().consumer(PRICES);
        MessageConsumer some = client().session.createConsumer(PRICES, "urgent");
        publisher.send(PRICES, "ordinary");
        publisher.send(PRICES, "urgent", property("urgent", true));
        assertThat(drain(all)).containsExactly("ordinary", "urgent");
        assertThat(drain(some)).containsExactly("urgent");

        publisher.send(PRICES, "unread");
        all.close();
        some.close();
        admin().awaitStored("prices", 0);
        admin().awaitFigure("prices", "/subscriptions", 0);
    }

    @Test
    void topicKeepsOneCopyUntilTheLastSubscriptionHasIt() throws JMSException {
        Session session = client(AS_APP, NO_PREFETCH).session;
        MessageConsumer first = session.createDurableConsumer(PRICES, "first");
        MessageConsumer second = session.createDurableConsumer(PRICES, "second");
        publisher.send(PRICES, "price");
        admin().awaitStored("prices", 1);
        expect(first, "price");
        admin().awaitFigure("prices", "/states/visible", 1);
        admin().awaitStored("prices", 1);
        expect(second, "price");
        admin().awaitStored("prices", 0);
    }

    @Test
    void noLocalLeavesOutTheConnectionsOwnMessages() throws JMSException {
        Client client = client();
        MessageConsumer noLocal = client.session.createConsumer(PRICES, null, true);
        MessageConsumer all = client.consumer(PRICES);
        client.send(PRICES, "own");
        publisher.send(PRICES, "foreign");
        assertThat(drain(noLocal)).containsExactly("foreign");
        assertThat(drain(all)).containsExactly("own", "foreign");
    }

    @Test
    void durableNoLocalGoesByClientIdAcrossConnections() throws JMSException {
        try (Client client = client(AS_APP)) {
            client.session.createDurableConsumer(PRICES, "all", null, true);
        }
        Client again = client(AS_APP);
        again.send(PRICES, "own");
        publisher.send(PRICES, "foreign");
        assertThat(drain(again.session.createDurableConsumer(PRICES, "all", null, true))).containsExactly("foreign");
    }

    @Test
    void durableSubscriptionCollectsWhileAwayAndThroughACrash() throws Exception {
        try (Client client = client(AS_APP)) {
            client.session.createDurableConsumer(PRICES, "dear", "price > 10", false).close();
        }
        publisher.send(PRICES, "dear before", property("price", 11));
        publisher.send(PRICES, "cheap before", property("price", 1));
        broker.crashAndRestart();
        client().send(PRICES, "cheap after", property("price", 2));
        client().send(PRICES, "dear after", property("price", 12));
        assertThat(drain(client(AS_APP).session.createDurableConsumer(PRICES, "dear", "price > 10", false)))
                .containsExactly("dear before", "dear after");
    }

    @Test
    void durableSubscriptionBelongsToItsClientId() throws JMSException {
        Session mine = client(AS_APP).session;
        mine.createDurableConsumer(PRICES, "all").close();
        publisher.send(PRICES, "price");
        assertThat(drain(client("jms.clientID=other").session.createDurableConsumer(PRICES, "all"))).isEmpty();
        assertThat(drain(mine.createDurableConsumer(PRICES, "all"))).containsExactly("price");
    }

    @Test
    void changingAnIdleDurableSubscriptionStartsItAfresh() throws JMSException {
        Session session = client(AS_APP).session;
        session.createDurableConsumer(PRICES, "all").close();
        publisher.send(PRICES, "before the new selector");
        try (MessageConsumer consumer = session.createDurableConsumer(PRICES, "all", "TRUE", false)) {
            assertThat(drain(consumer)).isEmpty();
        }
        publisher.send(PRICES, "before the new topic");
        MessageConsumer consumer = session.createDurableConsumer(RATES, "all", "TRUE", false);
        publisher.send(RATES, "rate");
        assertThat(drain(consumer)).containsExactly("rate");
        admin().awaitStored("prices", 0);
    }

    @Test
    void unsubscribeDropsTheSubscriptionAndItsMessagesForGood() throws Exception {
        Session session = client(AS_APP).session;
        session.createDurableConsumer(PRICES, "all").close();
        publisher.send(PRICES, "unread");
        session.unsubscribe("all");
        admin().awaitStored("prices", 0);
        assertThatThrownBy(() -> session.unsubscribe("all")).isInstanceOf(InvalidDestinationException.class);

        broker.crashAndRestart();
        admin().awaitFigure("prices", "/subscriptions", 0);
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void sharedSubscriptionGivesEachMessageToOneMember(boolean durable) throws JMSException {
        Client withId = client(AS_APP, NO_PREFETCH);
        List<List<MessageConsumer>> subscriptions = List.of(
                List.of(share(client(NO_PREFETCH), durable), share(client(NO_PREFETCH), durable)),
                List.of(share(withId, durable), share(withId, durable)));
        publisher.sendAll(PRICES, numbers(3));
        for (List<MessageConsumer> members : subscriptions) {
            expect(members.get(0), "0");
            expect(members.get(1), "1");
            members.get(1).close();
            assertThat(drain(members.get(0))).containsExactly("2");
        }
        admin().awaitStored("prices", 0);
    }

    @Test
    void sharedSubscriptionEndsWithItsLastMemberUnlessDurable() throws Exception {
        Client client = client();
        List<MessageConsumer> members = List.of(share(client, false), share(client, true));
        publisher.send(PRICES, "unread");
        for (MessageConsumer member : members) {
            member.close();
        }
        assertThat(drain(share(client, false))).isEmpty();
        publisher.send(PRICES, "while away");

        broker.crashAndRestart();
        assertThat(drain(share(client(), false))).isEmpty();
        assertThat(drain(share(client(), true))).containsExactly("unread", "while away");
    }

    @Test
    void unacknowledgedMessageOfALeavingMemberGoesToAnother() throws JMSException {
        Client leaving = client(CLIENT_ACKNOWLEDGE, NO_PREFETCH);
        MessageConsumer first = share(leaving, false);
        MessageConsumer second = share(client(NO_PREFETCH), false);
        publisher.send(PRICES, "price");
        expect(first, "price");
        leaving.close();
        assertThat(deliveryCount(expect(second, "price"))).isEqualTo(2);
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void sharedSubscriptionInUseCannotChange(boolean durable) throws JMSException {
        MessageConsumer member = share(client(), durable);
        Client other = client();
        assertThatThrownBy(() -> share(other, durable, RATES, null)).hasMessageContaining(LOCKED);
        assertThatThrownBy(() -> share(other, durable, PRICES, "price > 1")).hasMessageContaining(LOCKED);
        publisher.send(PRICES, "price");
        expect(member, "price");
    }

    @Test
    void sharedDurableSubscriptionCanBeUnsubscribedOnlyWhenIdle() throws JMSException {
        MessageConsumer member = share(client(), true);
        Session other = client().session;
        assertThatThrownBy(() -> other.unsubscribe("workers")).hasMessageContaining(LOCKED);
        publisher.send(PRICES, "price");
        expect(member, "price");

        member.close();
        other.unsubscribe("workers");
        admin().awaitFigure("prices", "/subscriptions", 0);
    }

    @Test
    void sharedAndUnsharedDurableSubscriptionsCannotHaveOneName() throws JMSException {
        Client client = client(AS_APP);
        client.session.createDurableConsumer(PRICES, "workers").close();
        publisher.send(PRICES, "price");
        assertThatThrownBy(() -> share(client, true)).hasMessageContaining(LOCKED);
        assertThat(drain(client.session.createDurableConsumer(PRICES, "workers"))).containsExactly("price");
    }

    @Test
    void oneSubscriptionsRollbackIsNotAnothersRedelivery() throws JMSException {
        Client failing = transacted();
        MessageConsumer first = failing.consumer(PRICES);
        MessageConsumer second = client(NO_PREFETCH).consumer(PRICES);
        publisher.send(PRICES, "price");
        expect(first, "price");
        failing.session.rollback();
        assertThat(deliveryCount(expect(first, "price"))).isEqualTo(2);
        assertThat(deliveryCount(expect(second, "price"))).isOne();
    }

    private static MessageConsumer share(Client client, boolean durable) throws JMSException {
        return share(client, durable, PRICES, null);
    }

    private static MessageConsumer share(Client client, boolean durable, Topic topic, String selector)
            throws JMSException {
        return durable
                ? client.session.createSharedDurableConsumer(topic, "workers", selector)
                : client.session.createSharedConsumer(topic, "workers", selector);
    }
}
