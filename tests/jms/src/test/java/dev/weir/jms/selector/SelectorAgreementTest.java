package dev.weir.jms.selector;

import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.drain;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.activemq.artemis.api.core.SimpleString;
import org.apache.activemq.artemis.selector.filter.BooleanExpression;
import org.apache.activemq.artemis.selector.filter.FilterException;
import org.apache.activemq.artemis.selector.filter.Filterable;
import org.apache.activemq.artemis.selector.impl.SelectorParser;
import org.junit.jupiter.api.Test;

/** The broker must pick the same messages as Artemis's selector library. -Dweir.seed=N draws other cases. */
class SelectorAgreementTest extends BrokerTest {
    private static final long SEED = Long.getLong("weir.seed", 1);
    private static final int MESSAGES = 40;

    private final Generator generator = new Generator(SEED);
    private final List<Map<String, Object>> messages = Stream.generate(generator::properties).limit(MESSAGES).toList();

    @Test
    void browsersAgreeOnMessagesInMemoryAndOnDisk() throws Exception {
        start(queue("orders"));
        sendMessages(ORDERS);
        assertBrowsersAgree(selectors(200));
        broker.stop();
        broker.start();
        assertBrowsersAgree(selectors(200));
    }

    @Test
    void subscriptionsAgree() throws Exception {
        start(topic("prices"));
        Session session = client().session;
        Map<String, MessageConsumer> subscribers = new LinkedHashMap<>();
        for (String selector : selectors(100)) {
            subscribers.put(selector, session.createConsumer(PRICES, selector));
        }
        sendMessages(PRICES);
        for (var subscriber : subscribers.entrySet()) {
            assertAgrees(subscriber.getKey(), drain(subscriber.getValue()));
        }
    }

    private void assertBrowsersAgree(List<String> selectors) throws JMSException, FilterException {
        Client client = client();
        int telling = 0;
        for (String selector : selectors) {
            List<String> picked = client.browse(ORDERS, selector);
            assertAgrees(selector, picked);
            telling += picked.isEmpty() || picked.size() == MESSAGES ? 0 : 1;
        }
        assertThat(telling).as("selectors that pick some messages and not all").isGreaterThan(selectors.size() / 2);
    }

    /** Each condition comes with its negation, which tells false from unknown. */
    private List<String> selectors(int conditions) {
        return IntStream.range(0, conditions)
                .mapToObj(number -> generator.condition(number % 4))
                .flatMap(condition -> Stream.of(condition, "NOT (" + condition + ")"))
                .distinct()
                .toList();
    }

    private void sendMessages(Destination destination) throws JMSException {
        Client client = client();
        for (int number = 0; number < MESSAGES; number++) {
            Message message = client.session.createTextMessage(Integer.toString(number));
            for (var entry : messages.get(number).entrySet()) {
                message.setObjectProperty(entry.getKey(), entry.getValue());
            }
            client.send(destination, message);
        }
    }

    private void assertAgrees(String selector, List<String> picked) throws FilterException {
        BooleanExpression reference = SelectorParser.parse(selector);
        assertThat(picked).doesNotHaveDuplicates();
        for (int number = 0; number < MESSAGES; number++) {
            assertThat(picked.contains(Integer.toString(number)))
                    .as("seed %d: %s, on %s", SEED, selector, messages.get(number))
                    .isEqualTo(reference.matches(new Fields(messages.get(number))));
        }
    }

    private record Fields(Map<String, Object> values) implements Filterable {
        @Override
        public Object getProperty(SimpleString name) {
            return values.get(name.toString());
        }

        @Override
        public <T> T getBodyAs(Class<T> type) {
            return null;
        }

        @Override
        public Object getLocalConnectionId() {
            return null;
        }
    }
}
