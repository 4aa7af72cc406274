import org.apache.activemq.broker.BrokerService;

/** Runs ActiveMQ Classic, with its messages in memory, until it is signalled. The argument is the connector's URL. */
public final class ClassicPeer {
  private ClassicPeer() {}

  public static void main(String[] arguments) throws Exception {
    BrokerService broker = new BrokerService();
    broker.setPersistent(false);
    broker.setUseJmx(false);
    broker.setAdvisorySupport(false);
    broker.addConnector(arguments[0]);
    broker.start();
    System.out.println("classic: ready");
    broker.waitUntilStopped();
  }
}
