import java.io.File;
import java.util.Map;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;

/** Runs Artemis until it is signalled. Arguments: the data folder, a broker properties file, and acceptor URLs. */
public final class ArtemisPeer {
  private ArtemisPeer() {}

  public static void main(String[] arguments) throws Exception {
    ConfigurationImpl configuration = new ConfigurationImpl();
    configuration.setBrokerInstance(new File(arguments[0]));
    configuration.setSecurityEnabled(false).setJMXManagementEnabled(false).setMaxDiskUsage(-1);
    configuration.setConfigurationFileRefreshPeriod(-1);
    for (int index = 2; index < arguments.length; index++) {
      configuration.addAcceptorConfiguration("amqp" + index, arguments[index]);
    }
    EmbeddedActiveMQ broker = new EmbeddedActiveMQ().setConfiguration(configuration);
    broker.setPropertiesResourcePath(arguments[1]);
    broker.start();
    // Artemis only notes a property that it cannot apply, and only logs an acceptor that it cannot open.
    String status = configuration.getStatus();
    Map<String, ?> acceptors = broker.getActiveMQServer().getRemotingService().getAcceptors();
    if (status.contains("\"reason\"") || !broker.getActiveMQServer().isActive() || acceptors.isEmpty()) {
      System.err.println("artemis: cannot start: " + status);
      Runtime.getRuntime().halt(1);
    }
    Runtime.getRuntime().addShutdownHook(new Thread(() -> stop(broker)));
    System.out.println("artemis: ready");
    Thread.currentThread().join();
  }

  private static void stop(EmbeddedActiveMQ broker) {
    try {
      broker.stop();
    } catch (Exception error) {
      error.printStackTrace();
    }
  }
}
