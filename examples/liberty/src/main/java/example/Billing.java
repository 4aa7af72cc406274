package example;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import javax.annotation.Resource;
import javax.ejb.ActivationConfigProperty;
import javax.ejb.EJBException;
import javax.ejb.MessageDriven;
import javax.jms.ConnectionFactory;
import javax.jms.JMSContext;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageListener;
import javax.jms.Queue;
import javax.sql.DataSource;

/** Receives an order, writes its row and sends its invoice. All three happen, or none does. */
@MessageDriven(activationConfig = {
    @ActivationConfigProperty(propertyName = "destinationLookup", propertyValue = "jms/Orders"),
    @ActivationConfigProperty(propertyName = "destinationType", propertyValue = "javax.jms.Queue"),
})
public class Billing implements MessageListener {
    @Resource(lookup = "jms/ConnectionFactory")
    private ConnectionFactory factory;
    @Resource(lookup = "jms/Invoices")
    private Queue invoices;
    @Resource(lookup = "jdbc/Billing")
    private DataSource database;

    @Override
    public void onMessage(Message order) {
        try (JMSContext jms = factory.createContext();
                Connection connection = database.getConnection();
                PreparedStatement insert = connection.prepareStatement("INSERT INTO sales VALUES (?, ?)")) {
            String[] itemAndPrice = order.getBody(String.class).split(":");
            jms.createProducer().send(invoices, itemAndPrice[0] + " costs " + itemAndPrice[1]);
            insert.setString(1, itemAndPrice[0]);
            insert.setInt(2, Integer.parseInt(itemAndPrice[1]));
            insert.executeUpdate();
        } catch (JMSException | SQLException failure) {
            throw new EJBException(failure);
        }
    }
}
