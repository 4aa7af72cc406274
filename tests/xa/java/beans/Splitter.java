import javax.annotation.Resource;
import javax.ejb.ActivationConfigProperty;
import javax.ejb.EJBException;
import javax.ejb.MessageDriven;
import javax.ejb.MessageDrivenContext;
import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageListener;
import javax.jms.MessageProducer;
import javax.jms.Session;

/** A bean in the style of JMS 1.1. It receives once more and sends twice, and rolls each first delivery back. */
@MessageDriven(activationConfig = {
    @ActivationConfigProperty(propertyName = "destination", propertyValue = "pairs"),
    @ActivationConfigProperty(propertyName = "messageSelector", propertyValue = "wanted = TRUE"),
    @ActivationConfigProperty(propertyName = "maxSessions", propertyValue = "1"),
})
public class Splitter implements MessageListener {
    @Resource(lookup = "jms/ConnectionFactory")
    private ConnectionFactory factory;
    @Resource
    private MessageDrivenContext context;

    @Override
    public void onMessage(Message first) {
        try (Connection connection = factory.createConnection()) {
            Session session = connection.createSession(true, Session.AUTO_ACKNOWLEDGE);
            connection.start();
            Message second = session.createConsumer(session.createQueue("seconds")).receive();
            MessageProducer halves = session.createProducer(session.createQueue("halves"));
            halves.send(session.createTextMessage(first.getBody(String.class)));
            halves.send(session.createTextMessage(second.getBody(String.class)));
            if (!first.getJMSRedelivered()) {
                context.setRollbackOnly();
            }
        } catch (JMSException failure) {
            throw new EJBException(failure);
        }
    }
}
