import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageEOFException;
import jakarta.jms.MessageProducer;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import jakarta.jms.Topic;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Enumeration;
import java.util.Hashtable;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import javax.naming.Context;
import javax.naming.InitialContext;

/**
 * A JMS program for any provider. Each system property that starts with {@code jndi.} is a property of its JNDI context.
 *
 * <pre>
 * look-up NAME...             prints what each name is
 * send NAME COUNT [BYTES]     sends numbered messages
 * numbers NAME COUNT          receives at least so many and then all others, and prints their numbers
 * send-samples NAME           sends one message of each type
 * describe NAME COUNT         receives so many, and prints all about each
 * </pre>
 */
public final class JmsTool {
  /** OpenMQ allows no more receives in one transaction. */
  private static final int BATCH = 100;
  private static final long WAIT_MS = 60_000;
  private static final long WAIT_FOR_EXTRA_MS = 500;
  private static final long TIME_TO_LIVE_MS = 3_600_000;
  private static final List<Object> VALUES = List.of(true, (byte) -1, (short) -2, -3, -4L, 5.5f, 6.5, "gr\u00fc\u00df");
  private static final PrintStream OUT = new PrintStream(System.out, false, StandardCharsets.UTF_8);

  private JmsTool() {}

  public static void main(String[] arguments) throws Exception {
    Hashtable<String, String> environment = new Hashtable<>();
    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith("jndi.")) {
        environment.put(name.substring("jndi.".length()), System.getProperty(name));
      }
    }
    Context context = new InitialContext(environment);
    if (arguments[0].equals("look-up")) {
      for (String name : Arrays.asList(arguments).subList(1, arguments.length)) {
        Object found = context.lookup(name);
        OUT.println(found instanceof ConnectionFactory ? "factory" : show((Destination) found));
      }
    } else {
      try (Connection connection = ((ConnectionFactory) context.lookup("ConnectionFactory")).createConnection()) {
        connection.start();
        Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
        use(session, (Destination) context.lookup(arguments[1]), arguments);
        session.commit();
      }
    }
    OUT.flush();
    System.exit(0);
  }

  private static void use(Session session, Destination destination, String[] arguments) throws JMSException {
    int count = arguments.length > 2 ? Integer.parseInt(arguments[2]) : 0;
    switch (arguments[0]) {
      case "send" -> send(session, destination, count, arguments.length > 3 ? Integer.parseInt(arguments[3]) : 10);
      case "numbers" -> printNumbers(session, destination, count);
      case "send-samples" -> sendSamples(session, destination);
      case "describe" -> {
        MessageConsumer consumer = session.createConsumer(destination);
        for (int left = count; left > 0; left--) {
          OUT.println(describe(consumer.receive(WAIT_MS)));
        }
      }
      default -> throw new IllegalArgumentException(arguments[0]);
    }
  }

  private static void send(Session session, Destination destination, int count, int bytes) throws JMSException {
    MessageProducer producer = session.createProducer(destination);
    for (int number = 0; number < count; number++) {
      Message message = session.createTextMessage("x".repeat(bytes));
      message.setIntProperty("seq", number);
      producer.send(message);
      if (number % BATCH == BATCH - 1) {
        session.commit();
      }
    }
  }

  private static void printNumbers(Session session, Destination destination, int count) throws JMSException {
    MessageConsumer consumer = session.createConsumer(destination);
    for (int received = 0; ; received++) {
      Message message = consumer.receive(received < count ? WAIT_MS : WAIT_FOR_EXTRA_MS);
      if (message == null) {
        return;
      }
      OUT.println(message.getObjectProperty("seq"));
      if (received % BATCH == BATCH - 1) {
        session.commit();
      }
    }
  }

  private static void sendSamples(Session session, Destination destination) throws JMSException {
    BytesMessage bytes = session.createBytesMessage();
    bytes.writeBytes(new byte[] {0, -1, 2});
    MapMessage map = session.createMapMessage();
    StreamMessage stream = session.createStreamMessage();
    List<Object> values = new ArrayList<>(VALUES);
    values.addAll(List.of('c', new byte[] {7}));
    for (int index = 0; index < values.size(); index++) {
      map.setObject("v" + index, values.get(index));
      stream.writeObject(values.get(index));
    }
    Message full = session.createTextMessage("gr\u00fc\u00df \ud83d\ude00");
    for (int index = 0; index < VALUES.size(); index++) {
      full.setObjectProperty("p" + index, VALUES.get(index));
    }
    full.setJMSCorrelationID("order-1");
    full.setJMSType("order");
    full.setJMSReplyTo(session.createQueue("replies"));
    full.setStringProperty("JMSXGroupID", "customer-1");
    MessageProducer producer = session.createProducer(destination);
    producer.send(full, DeliveryMode.PERSISTENT, 7, TIME_TO_LIVE_MS);
    Message object = session.createObjectMessage(new ArrayList<>(List.of("a", "b")));
    for (Message message : List.of(bytes, map, stream, object, session.createTextMessage(), session.createMessage())) {
      producer.send(message);
    }
    producer.send(session.createTextMessage("light"), DeliveryMode.NON_PERSISTENT, 0, 0);
  }

  private static String describe(Message message) throws JMSException {
    Map<String, Object> fields = new TreeMap<>();
    for (Object name : Collections.list((Enumeration<?>) message.getPropertyNames())) {
      if (!name.toString().matches("JMS.*|_+AMQ.*|weir_original_timestamp")) {
        Object value = message.getObjectProperty(name.toString());
        fields.put(name.toString(), name.equals("weir_original_message_id") ? "set" : show(value));
      }
    }
    fields.put("correlation", message.getJMSCorrelationID());
    fields.put("type", message.getJMSType());
    fields.put("replyTo", show(message.getJMSReplyTo()));
    fields.put("group", message.getStringProperty("JMSXGroupID"));
    long leftMs = message.getJMSExpiration() - System.currentTimeMillis();
    fields.put("hoursToLive", message.getJMSExpiration() == 0 ? null : Math.round((double) leftMs / TIME_TO_LIVE_MS));
    fields.put("priority", message.getJMSPriority() == Message.DEFAULT_PRIORITY ? null : message.getJMSPriority());
    fields.put("persistent", message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT ? null : false);
    fields.values().removeIf(value -> value == null);
    return body(message) + " " + fields;
  }

  private static String body(Message message) throws JMSException {
    List<String> parts = new ArrayList<>();
    if (message instanceof TextMessage text) {
      return "Text " + text.getText();
    } else if (message instanceof BytesMessage) {
      return "Bytes " + show(message.getBody(byte[].class));
    } else if (message instanceof ObjectMessage object) {
      return "Object " + show(object.getObject());
    } else if (message instanceof MapMessage map) {
      for (Object name : Collections.list((Enumeration<?>) map.getMapNames())) {
        parts.add(name + "=" + show(map.getObject(name.toString())));
      }
      Collections.sort(parts);
      return "Map " + parts;
    } else if (message instanceof StreamMessage stream) {
      try {
        while (true) {
          parts.add(show(stream.readObject()));
        }
      } catch (MessageEOFException end) {
        return "Stream " + parts;
      }
    }
    return "Message";
  }

  private static String show(Object value) throws JMSException {
    if (value instanceof Queue queue) {
      return "queue " + queue.getQueueName();
    } else if (value instanceof Topic topic) {
      return "topic " + topic.getTopicName();
    } else if (value instanceof byte[] bytes) {
      return Arrays.toString(bytes);
    }
    return value == null ? null : value.getClass().getSimpleName() + ":" + value;
  }
}
