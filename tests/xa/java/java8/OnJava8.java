import dev.weir.jms.WeirConnectionFactory;
import dev.weir.jms.WeirInitialContextFactory;
import dev.weir.ra.WeirManagedConnectionFactory;
import java.util.Hashtable;
import javax.jms.ConnectionFactory;
import javax.jms.JMSConsumer;
import javax.jms.JMSContext;
import javax.jms.XAJMSContext;
import javax.naming.Context;
import javax.naming.InitialContext;
import javax.naming.NamingException;
import javax.resource.spi.ConnectionManager;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import junit.framework.TestSuite;
import junit.textui.TestRunner;
import org.objectweb.jtests.jms.admin.Admin;

/** "joram URL" runs the JORAM suite. "branch URL" sends in two phases, and "pool URL CA" through the adapter. */
public final class OnJava8 {
  private static final String[] JORAM_CLASSES = {
    "connection.ConnectionTest", "connection.TopicConnectionTest", "message.MessageBodyTest",
    "message.MessageDefaultTest", "message.MessageTypeTest", "message.headers.MessageHeaderTest",
    "message.properties.JMSXPropertyTest", "message.properties.MessagePropertyConversionTest",
    "message.properties.MessagePropertyTest", "queue.QueueBrowserTest", "queue.TemporaryQueueTest",
    "selector.SelectorSyntaxTest", "selector.SelectorTest", "session.QueueSessionTest", "session.SessionTest",
    "session.TopicSessionTest", "session.UnifiedSessionTest", "topic.TemporaryTopicTest",
  };

  private static String url;

  private OnJava8() {}

  public static void main(String[] arguments) throws Exception {
    System.out.println("Java " + System.getProperty("java.specification.version"));
    url = arguments[1];
    if (arguments[0].equals("branch")) {
      sendInTwoPhases();
      return;
    }
    if (arguments[0].equals("pool")) {
      sendThroughThePool(arguments[2], true);
      sendThroughThePool(arguments[2], false);
      System.exit(0);
    }
    TestSuite suite = new TestSuite();
    for (String name : JORAM_CLASSES) {
      suite.addTest(new TestSuite(Class.forName("org.objectweb.jtests.jms.conform." + name)));
    }
    System.exit(TestRunner.run(suite).wasSuccessful() ? 0 : 1);
  }

  private static void sendInTwoPhases() throws XAException {
    try (XAJMSContext context = new WeirConnectionFactory(url).createXAContext()) {
      XAResource resource = context.getXAResource();
      Xid xid = new OnlyXid();
      resource.start(xid, XAResource.TMNOFLAGS);
      context.createProducer().send(context.createQueue("orders"), "from Java 8");
      resource.end(xid, XAResource.TMSUCCESS);
      resource.prepare(xid);
      resource.commit(resource.recover(XAResource.TMSTARTRSCAN)[0], false);
    }
  }

  /** Leaves one send uncommitted in a session that has asked to be transacted. */
  private static void sendThroughThePool(String caFile, boolean localTransactions) {
    WeirManagedConnectionFactory managed = new WeirManagedConnectionFactory();
    managed.setUrl(url);
    managed.setCaFile(caFile);
    managed.setClientId("pool " + localTransactions);
    managed.setLocalTransactions(localTransactions);
    ConnectionManager pool = (factory, login) -> factory.createManagedConnection(null, login).getConnection(null, login);
    ConnectionFactory factory = (ConnectionFactory) managed.createConnectionFactory(pool);
    try (JMSContext context = factory.createContext("app", "password", JMSContext.SESSION_TRANSACTED)) {
      if (localTransactions) {
        context.createProducer().send(context.createQueue("orders"), "committed by " + context.getClientID());
        context.commit();
      }
      context.createProducer().send(context.createQueue("orders"), "left by " + context.getClientID());
    }
  }

  private static final class OnlyXid implements Xid {
    @Override public int getFormatId() { return 7; }
    @Override public byte[] getGlobalTransactionId() { return new byte[] {1}; }
    @Override public byte[] getBranchQualifier() { return new byte[] {1}; }
  }

  /** The broker has every name already, so all that is left to do is to empty a queue before its next test. */
  public static final class JoramAdmin implements Admin {
    /** JORAM makes it by its name. */
    public JoramAdmin() {}

    @Override
    public Context createContext() throws NamingException {
      Hashtable<String, String> environment = new Hashtable<>();
      environment.put(Context.INITIAL_CONTEXT_FACTORY, WeirInitialContextFactory.class.getName());
      environment.put(Context.PROVIDER_URL, url);
      return new InitialContext(environment);
    }

    @Override
    public void createQueue(String name) {
      try (JMSContext context = new WeirConnectionFactory(url).createContext()) {
        JMSConsumer consumer = context.createConsumer(context.createQueue(name));
        while (consumer.receiveNoWait() != null) {
          // An earlier test has left this message.
        }
      }
    }

    @Override public String getName() { return "Weir"; }
    @Override public void createConnectionFactory(String name) {}
    @Override public void createQueueConnectionFactory(String name) {}
    @Override public void createTopicConnectionFactory(String name) {}
    @Override public void createTopic(String name) {}
    @Override public void deleteConnectionFactory(String name) {}
    @Override public void deleteQueueConnectionFactory(String name) {}
    @Override public void deleteTopicConnectionFactory(String name) {}
    @Override public void deleteQueue(String name) {}
    @Override public void deleteTopic(String name) {}
    @Override public void startServer() {}
    @Override public void stopServer() {}
    @Override public void start() {}
    @Override public void stop() {}
  }
}
