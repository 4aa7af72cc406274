import javax.annotation.Resource;
import javax.ejb.ActivationConfigProperty;
import javax.ejb.EJBException;
import javax.ejb.MessageDriven;
import javax.ejb.TransactionAttribute;
import javax.ejb.TransactionAttributeType;
import javax.jms.ConnectionFactory;
import javax.jms.JMSContext;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageListener;

/** A durable subscriber without a transaction. It reports each delivery, and fails each first one. */
@MessageDriven(activationConfig = {
    @ActivationConfigProperty(propertyName = "destination", propertyValue = "prices"),
    @ActivationConfigProperty(propertyName = "destinationType", propertyValue = "javax.jms.Topic"),
    @ActivationConfigProperty(propertyName = "subscriptionDurability", propertyValue = "Durable"),
    @ActivationConfigProperty(propertyName = "subscriptionName", propertyValue = "ticker"),
    @ActivationConfigProperty(propertyName = "acknowledgeMode", propertyValue = "Auto-acknowledge"),
    @ActivationConfigProperty(propertyName = "connectionFactoryLookup", propertyValue = "jms/ConnectionFactory"),
    @ActivationConfigProperty(propertyName = "maxSessions", propertyValue = "2"),
})
@TransactionAttribute(TransactionAttributeType.NOT_SUPPORTED)
public class Ticker implements MessageListener {
    @Resource(lookup = "jms/ConnectionFactory")
    private ConnectionFactory factory;

    @Override
    public void onMessage(Message price) {
        try (JMSContext jms = factory.createContext()) {
            int count = price.getIntProperty("JMSXDeliveryCount");
            jms.createProducer().send(jms.createQueue("ticks"), price.getBody(String.class) + ", delivery " + count);
            if (count == 1) {
                throw new EJBException("the first delivery fails");
            }
        } catch (JMSException failure) {
            throw new EJBException(failure);
        }
    }
}
