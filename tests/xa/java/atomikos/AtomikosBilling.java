import com.atomikos.icatch.jta.UserTransactionManager;
import com.atomikos.jdbc.AtomikosDataSourceBean;
import com.atomikos.jms.AtomikosConnectionFactoryBean;
import dev.weir.jms.WeirConnectionFactory;
import jakarta.jms.Connection;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.Map;
import org.postgresql.xa.PGXADataSource;

/** The examples' application, on Atomikos and its own pools. */
public final class AtomikosBilling {
  private static final int THREADS = 5;
  private static final long RECEIVE_MS = 500;
  /** Atomikos rolls an orphaned branch back only once the longest transaction would have timed out. */
  private static final Map<String, String> SETTINGS = Map.of(
      "tm_unique_name", "billing",
      "registered", "true",
      "default_jta_timeout", "10000",
      "max_timeout", "10000",
      "recovery_delay", "1000",
      "oltp_retry_interval", "500");

  private final UserTransactionManager manager = new UserTransactionManager();
  private final AtomikosConnectionFactoryBean broker = new AtomikosConnectionFactoryBean();
  private final AtomikosDataSourceBean database = new AtomikosDataSourceBean();

  private AtomikosBilling() throws Exception {
    broker.setUniqueResourceName("weir");
    broker.setXaConnectionFactory(
        new WeirConnectionFactory("billing", System.getenv("WEIR_PASSWORD"), System.getenv("WEIR_URL")));
    broker.setPoolSize(THREADS);
    broker.init();
    PGXADataSource postgres = new PGXADataSource();
    postgres.setUrl(System.getenv("DATABASE_URL"));
    postgres.setUser("billing");
    database.setUniqueResourceName("postgres");
    database.setXaDataSource(postgres);
    database.setMaxPoolSize(2 * THREADS);
    database.setTestQuery("SELECT 1");
    database.init();
    manager.init();
  }

  public static void main(String[] arguments) throws Exception {
    SETTINGS.forEach((name, value) -> System.setProperty("com.atomikos.icatch." + name, value));
    AtomikosBilling billing = new AtomikosBilling();
    for (int count = 0; count < THREADS; count++) {
      new Thread(billing::work).start();
    }
    System.out.println("billing: ready");
  }

  private void work() {
    while (true) {
      try (Connection connection = broker.createConnection()) {
        connection.start();
        Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
        MessageConsumer orders = session.createConsumer(session.createQueue("orders"));
        MessageProducer invoices = session.createProducer(session.createQueue("invoices"));
        while (true) {
          billOne(session, orders, invoices);
        }
      } catch (Exception failure) {
        System.out.println("billing: " + failure);
      }
    }
  }

  private void billOne(Session session, MessageConsumer orders, MessageProducer invoices) throws Exception {
    manager.begin();
    try {
      Message order = orders.receive(RECEIVE_MS);
      if (order != null) {
        String[] itemAndPrice = order.getBody(String.class).split(":");
        invoices.send(session.createTextMessage(itemAndPrice[0] + " costs " + itemAndPrice[1]));
        insert(itemAndPrice[0], Integer.parseInt(itemAndPrice[1]));
      }
    } catch (Exception failure) {
      manager.rollback();
      throw failure;
    }
    manager.commit();
  }

  private void insert(String item, int price) throws SQLException {
    try (java.sql.Connection connection = database.getConnection();
        PreparedStatement insert = connection.prepareStatement("INSERT INTO sales VALUES (?, ?)")) {
      insert.setString(1, item);
      insert.setInt(2, price);
      insert.executeUpdate();
    }
  }
}
