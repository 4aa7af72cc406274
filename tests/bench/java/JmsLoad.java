import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.FutureTask;
import org.apache.qpid.jms.JmsConnectionFactory;

/**
 * One producer and one consumer of persistent 1 KiB messages, each in transactions of 10, through Qpid JMS.
 *
 * <p>It stays running, so that its code stays compiled. Each line of input, "URL QUEUE MILLISECONDS", connects and
 * prints "ready"; the next line starts the traffic, which ends with "MESSAGES SECONDS". It exits unless every message
 * arrives once, in order and intact.
 */
public final class JmsLoad {
  private static final int BATCH = 10;
  private static final long RECEIVE_TIMEOUT_MS = 60_000;
  private static final byte[] BODY = new byte[1024];

  private JmsLoad() {}

  public static void main(String[] arguments) {
    new Random(1).nextBytes(BODY);
    try (BufferedReader input = new BufferedReader(new InputStreamReader(System.in))) {
      for (String line; (line = input.readLine()) != null; ) {
        String[] words = line.split(" ");
        run(new JmsConnectionFactory(words[0]), words[1], Long.parseLong(words[2]), input);
      }
    } catch (Exception error) {
      error.printStackTrace();
      System.exit(1);
    }
  }

  private static void run(JmsConnectionFactory factory, String queue, long durationMs, BufferedReader input)
      throws Exception {
    try (Connection sending = factory.createConnection();
        Connection receiving = factory.createConnection()) {
      Session out = sending.createSession(Session.SESSION_TRANSACTED);
      Session in = receiving.createSession(Session.SESSION_TRANSACTED);
      MessageProducer producer = out.createProducer(out.createQueue(queue));
      MessageConsumer consumer = in.createConsumer(in.createQueue(queue));
      receiving.start();
      System.out.println("ready");
      input.readLine();
      long began = System.nanoTime();
      FutureTask<Long> sent = new FutureTask<>(() -> produce(out, producer, began + durationMs * 1_000_000));
      new Thread(sent).start();
      long received = consume(in, consumer, sent);
      if (received != sent.get()) {
        throw new IllegalStateException("received " + received + " of " + sent.get());
      }
      System.out.println(received + " " + (System.nanoTime() - began) / 1e9);
    }
  }

  private static long produce(Session session, MessageProducer producer, long endNs) throws JMSException {
    long count = 0;
    for (boolean last = false; !last; ) {
      last = System.nanoTime() >= endNs;
      for (int index = 0; index < BATCH; index++) {
        BytesMessage message = session.createBytesMessage();
        message.writeBytes(BODY);
        message.setLongProperty("seq", count++);
        message.setBooleanProperty("last", last);
        producer.send(message);
      }
      session.commit();
    }
    return count;
  }

  private static long consume(Session session, MessageConsumer consumer, FutureTask<Long> sent) throws Exception {
    long count = 0;
    for (boolean last = false; !last; ) {
      for (int index = 0; index < BATCH; index++) {
        BytesMessage message = (BytesMessage) consumer.receive(RECEIVE_TIMEOUT_MS);
        if (message == null) {
          throw new IllegalStateException("received " + count + " of " + (sent.isDone() ? sent.get() : "more"));
        }
        if (message.getLongProperty("seq") != count++ || !Arrays.equals(message.getBody(byte[].class), BODY)) {
          throw new IllegalStateException("a message is missing, repeated, damaged or out of order");
        }
        last = message.getBooleanProperty("last");
      }
      session.commit();
    }
    return count;
  }
}
