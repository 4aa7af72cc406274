import jakarta.jms.Destination;
import java.util.Hashtable;
import java.util.Map;
import javax.naming.Context;
import javax.naming.InitialContext;
import javax.naming.NamingException;
import org.apache.activemq.artemis.jms.bridge.QualityOfServiceMode;
import org.apache.activemq.artemis.jms.bridge.impl.JMSBridgeImpl;

/**
 * Runs Artemis's JMS bridge until it is signalled. Arguments: the queue, which has one name at both brokers; the quality
 * of service; and the JNDI context factory and URL of the source, and then of the target.
 */
public final class ArtemisBridge {
  private static final int BATCH_SIZE = 1000;
  private static final long BATCH_MS = 100;

  private ArtemisBridge() {}

  public static void main(String[] arguments) throws Exception {
    String queue = arguments[0];
    Context source = context(arguments[2], arguments[3], queue);
    Context target = context(arguments[4], arguments[5], queue);
    QualityOfServiceMode quality = QualityOfServiceMode.valueOf(arguments[1]);
    boolean isXa = quality == QualityOfServiceMode.ONCE_AND_ONLY_ONCE;
    String factory = isXa ? "XAConnectionFactory" : "ConnectionFactory";
    JMSBridgeImpl bridge = new JMSBridgeImpl(
        () -> source.lookup(factory), () -> target.lookup(factory),
        () -> (Destination) source.lookup(queue), () -> (Destination) target.lookup(queue),
        null, null, null, null, null, 1000, 0, quality, BATCH_SIZE, BATCH_MS, null, null, false);
    if (isXa) {
      bridge.setTransactionManager(com.arjuna.ats.jta.TransactionManager.transactionManager());
    }
    bridge.start();
    Thread.currentThread().join();
  }

  private static Context context(String factory, String url, String queue) throws NamingException {
    Map<String, String> settings = Map.of(Context.INITIAL_CONTEXT_FACTORY, factory, Context.PROVIDER_URL, url);
    Hashtable<String, String> environment = new Hashtable<>(settings);
    environment.put("queue." + queue, queue);
    return new InitialContext(environment);
  }
}
