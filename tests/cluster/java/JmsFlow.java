import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.List;
import org.apache.qpid.jms.JmsConnectionFactory;

/**
 * A transacted producer and a transacted consumer that never fails, which print what becomes of each numbered message.
 *
 * <p>The arguments are the URL, the user, the queue to send to, and the URL, the user and the queue to receive from. The
 * two passwords come from the environment. A line on standard input stops the producer.
 */
public final class JmsFlow {
  private static final int BATCH = 10;
  private static final long PAUSE_MS = 100;
  private static volatile boolean producing = true;

  private JmsFlow() {}

  public static void main(String[] arguments) throws Exception {
    start(() -> produce(connect(arguments[0], arguments[1], "SEND_PASSWORD"), arguments[2]));
    start(() -> consume(connect(arguments[3], arguments[4], "RECEIVE_PASSWORD"), arguments[5]));
    while (System.in.read() >= 0) {
      producing = false;
    }
    System.exit(0);
  }

  private interface Work {
    void run() throws JMSException, InterruptedException;
  }

  private static void start(Work work) {
    new Thread(() -> {
      try {
        work.run();
      } catch (JMSException | InterruptedException | RuntimeException failure) {
        failure.printStackTrace();
        System.exit(1);
      }
    }).start();
  }

  private static Session connect(String url, String user, String passwordVariable) throws JMSException {
    ConnectionFactory factory = new JmsConnectionFactory(url);
    Connection connection = factory.createConnection(user, System.getenv(passwordVariable));
    connection.start();
    return connection.createSession(Session.SESSION_TRANSACTED);
  }

  private static void produce(Session session, String queue) throws JMSException, InterruptedException {
    MessageProducer producer = session.createProducer(session.createQueue(queue));
    for (int next = 0; producing; Thread.sleep(PAUSE_MS)) {
      List<Integer> batch = new ArrayList<>();
      try {
        while (batch.size() < BATCH) {
          Message message = session.createTextMessage("x".repeat(256));
          message.setIntProperty("seq", next);
          batch.add(next++);
          producer.send(message);
        }
      } catch (JMSException interrupted) {
        report("unsent", batch);
        session.rollback();
        continue;
      }
      report(commit(session) ? "sent" : "maybe-sent", batch);
    }
    report("stopped", List.of(0));
  }

  private static void consume(Session session, String queue) throws JMSException, InterruptedException {
    MessageConsumer consumer = session.createConsumer(session.createQueue(queue));
    while (true) {
      List<Integer> batch = new ArrayList<>();
      for (Message message = consumer.receive(); message != null; message = consumer.receive(PAUSE_MS / 10)) {
        batch.add(message.getIntProperty("seq"));
        if (batch.size() == 2 * BATCH) {
          break;
        }
      }
      // The transaction stays open for a while, so that a restart is likely to meet one.
      Thread.sleep(PAUSE_MS / 2);
      if (commit(session)) {
        report("received", batch);
      } else {
        report("maybe-received", batch);
        // After a failover Qpid JMS keeps messages that it has given back, and 0.1.0 would let it commit those.
        consumer.close();
        consumer = session.createConsumer(session.createQueue(queue));
      }
    }
  }

  /** A commit that throws may still have taken effect, if it was its answer that was lost. */
  private static boolean commit(Session session) {
    try {
      session.commit();
      return true;
    } catch (JMSException inDoubt) {
      return false;
    }
  }

  private static void report(String outcome, List<Integer> numbers) {
    System.out.println(outcome + " " + numbers);
  }
}
