package dev.weir.jms;

import static dev.weir.jms.harness.Client.Option.delay;
import static dev.weir.jms.harness.Client.Option.group;
import static dev.weir.jms.harness.Client.Option.priority;
import static dev.weir.jms.harness.Client.Option.property;
import static dev.weir.jms.harness.Client.Option.timeToLive;
import static dev.weir.jms.harness.Manifests.broker;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.take;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.MessageConsumer;
import org.junit.jupiter.api.Test;

/** JMS behaviour on a backlog many times the size of the broker's message buffer. */
class PagedBacklogTest extends BrokerTest {
    private static final int BACKLOG = 3000;
    private static final String PADDING = "x".repeat(8 * 1024);

    @Test
    void selectorsPriorityUnitsDelayExpiryAndRedeliveryHoldOnDisk() throws Exception {
        start(
                broker("allowAnonymous: true, messageBuffer: 4Mi"),
                queue("orders", "redelivery: {limit: 0}, expirationPolicy: Redirect, errorDestination: failed"),
                queue("failed"));
        Client loader = transacted();
        loader.send(ORDERS, "unit 1", group("a"), priority(0));
        loader.send(ORDERS, "much later", delay(HOUR));
        for (int number = 0; number < BACKLOG; number++) {
            loader.send(ORDERS, number + PADDING, property("number", number), property("name", "order-" + number));
            if (number == BACKLOG / 2) {
                loader.send(ORDERS, "urgent", priority(9));
                loader.send(ORDERS, "unit 2", group("a"), priority(9));
                loader.send(ORDERS, "brief", timeToLive(2000));
            }
            if (number % 100 == 99) {
                loader.session.commit();
            }
        }
        broker.stop();
        broker.start();
        assertThat(admin().destination("orders").required("pagedMessages").asInt()).isGreaterThan(BACKLOG / 2);

        Client client = client(NO_PREFETCH);
        expect(client.session.createConsumer(ORDERS, "number = 2999"), 2999 + PADDING);
        expect(client.session.createConsumer(ORDERS, "name LIKE '%-2_98' AND number > 2900"), 2998 + PADDING);
        assertThat(client.browse(ORDERS, "name IN ('order-7')")).containsExactly(7 + PADDING);
        MessageConsumer failed = client.consumer(FAILED);
        expect(failed, "brief");

        Client failing = transacted(NO_PREFETCH);
        expect(failing.consumer(ORDERS), "urgent");
        failing.session.rollback();
        expect(failed, "urgent");

        MessageConsumer consumer = client().consumer(ORDERS);
        for (int number = 0; number < BACKLOG - 2; number++) {
            expect(consumer, number + PADDING);
        }
        assertThat(take(consumer, 2)).containsExactly("unit 1", "unit 2");
        admin().awaitStates("orders", "delayed");
    }
}
