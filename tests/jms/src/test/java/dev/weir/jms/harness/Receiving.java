package dev.weir.jms.harness;

import static org.assertj.core.api.Assertions.assertThat;

import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** Takes messages from consumers. */
public final class Receiving {
    private Receiving() {}

    public static Message next(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(Waiting.PATIENCE.toMillis());
        assertThat(message).as("the next message").isNotNull();
        return message;
    }

    /** The next message, which must have this text. */
    public static Message expect(MessageConsumer consumer, String text) throws JMSException {
        Message message = next(consumer);
        assertThat(message.getBody(String.class)).isEqualTo(text);
        return message;
    }

    public static List<String> take(MessageConsumer consumer, int count) throws JMSException {
        List<String> texts = new ArrayList<>();
        while (texts.size() < count) {
            texts.add(next(consumer).getBody(String.class));
        }
        return texts;
    }

    /** All that is available now. {@code receiveNoWait} asks the broker, so an empty list needs no waiting. */
    public static List<String> drain(MessageConsumer consumer) throws JMSException {
        List<String> texts = new ArrayList<>();
        for (Message message = consumer.receiveNoWait(); message != null; message = consumer.receiveNoWait()) {
            texts.add(message.getBody(String.class));
        }
        return texts;
    }

    public static int deliveryCount(Message message) throws JMSException {
        return message.getIntProperty("JMSXDeliveryCount");
    }

    /** "0", "1" and so on. */
    public static List<String> numbers(int count) {
        return IntStream.range(0, count).mapToObj(Integer::toString).toList();
    }
}
