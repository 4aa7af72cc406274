import dev.weir.jms.WeirConnectionFactory;
import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.XAConnection;
import jakarta.jms.XAConnectionFactory;
import jakarta.jms.XASession;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicLong;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.artemis.jms.client.ActiveMQXAConnectionFactory;

/**
 * Sixteen sessions, each with its own connection and queue. Each transaction receives one persistent 1 KiB message,
 * sends one, prepares and commits. An "amqp:" URL takes Weir's client, and a "tcp:" URL takes that of Artemis.
 *
 * <p>It is driven as JmsLoad is, with the start of its queues' names for QUEUE.
 */
public final class XaLoad {
  private static final int SESSIONS = 16;
  /** So many wait in each queue, so that no transaction waits for the message of the one before. */
  private static final int IN_QUEUE = 10;
  private static final long RECEIVE_TIMEOUT_MS = 60_000;
  private static final byte[] BODY = new byte[1024];
  private static final AtomicLong LAST_XID = new AtomicLong();

  private final XAConnection connection;
  private final XASession session;
  private final MessageProducer producer;
  private final MessageConsumer consumer;
  private long sent;
  private long received;

  private record Branch(int getFormatId, byte[] getGlobalTransactionId, byte[] getBranchQualifier) implements Xid {}

  private XaLoad(XAConnectionFactory factory, String queue) throws JMSException, XAException {
    connection = factory.createXAConnection();
    session = connection.createXASession();
    producer = session.createProducer(session.createQueue(queue));
    consumer = session.createConsumer(session.createQueue(queue));
    connection.start();
    transact(0, IN_QUEUE);
  }

  public static void main(String[] arguments) {
    new Random(1).nextBytes(BODY);
    try (BufferedReader input = new BufferedReader(new InputStreamReader(System.in))) {
      for (String line; (line = input.readLine()) != null; ) {
        String[] words = line.split(" ");
        XAConnectionFactory factory = words[0].startsWith("amqp:")
            ? new WeirConnectionFactory(words[0])
            : new ActiveMQXAConnectionFactory(words[0]);
        run(factory, words[1], Long.parseLong(words[2]), input);
      }
    } catch (Exception error) {
      error.printStackTrace();
      System.exit(1);
    }
  }

  private static void run(XAConnectionFactory factory, String prefix, long durationMs, BufferedReader input)
      throws Exception {
    List<XaLoad> loads = new ArrayList<>();
    for (int number = 0; number < SESSIONS; number++) {
      loads.add(new XaLoad(factory, prefix + number));
    }
    System.out.println("ready");
    input.readLine();
    long began = System.nanoTime();
    List<FutureTask<Long>> counts = new ArrayList<>();
    for (XaLoad load : loads) {
      FutureTask<Long> count = new FutureTask<>(() -> load.workUntil(began + durationMs * 1_000_000));
      counts.add(count);
      new Thread(count).start();
    }
    long total = 0;
    for (FutureTask<Long> count : counts) {
      total += count.get();
    }
    double seconds = (System.nanoTime() - began) / 1e9;
    for (XaLoad load : loads) {
      load.transact(IN_QUEUE, 0);
      load.connection.close();
    }
    System.out.println(total + " " + seconds);
  }

  private long workUntil(long endNs) throws JMSException, XAException {
    while (System.nanoTime() < endNs) {
      transact(1, 1);
    }
    return received;
  }

  private void transact(int receives, int sends) throws JMSException, XAException {
    XAResource resource = session.getXAResource();
    Xid xid = new Branch(1, ByteBuffer.allocate(32).putLong(LAST_XID.incrementAndGet()).array(), new byte[] {1});
    resource.start(xid, XAResource.TMNOFLAGS);
    for (int count = 0; count < receives; count++) {
      BytesMessage message = (BytesMessage) consumer.receive(RECEIVE_TIMEOUT_MS);
      if (message.getLongProperty("seq") != received++ || !Arrays.equals(message.getBody(byte[].class), BODY)) {
        throw new IllegalStateException("a message is missing, repeated, damaged or out of order");
      }
    }
    for (int count = 0; count < sends; count++) {
      BytesMessage message = session.createBytesMessage();
      message.writeBytes(BODY);
      message.setLongProperty("seq", sent++);
      producer.send(message);
    }
    resource.end(xid, XAResource.TMSUCCESS);
    resource.prepare(xid);
    resource.commit(xid, false);
  }
}
