import org.apache.activemq.broker.BrokerService;

/** Runs ActiveMQ Classic until it is signalled. Arguments: the connector's URL, and a folder if it is to store messages. */
public final class ClassicPeer {
  private ClassicPeer() {}

  public static void main(String[] arguments) throws Exception {
    BrokerService broker = new BrokerService();
    broker.setPersistent(arguments.length > 1);
    if (broker.isPersistent()) {
      broker.setDataDirectory(arguments[1]);
    }
    broker.setUseJmx(false);
    broker.setAdvisorySupport(false);
    broker.addConnector(arguments[0]);
    broker.start();
    System.out.println("classic: ready");
    broker.waitUntilStopped();
  }
}
