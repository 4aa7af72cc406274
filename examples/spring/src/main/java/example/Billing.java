package example;

import org.springframework.jms.annotation.JmsListener;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.stereotype.Component;

/** Turns each order, such as {@code book:12}, into an invoice. Both commit together, or neither does. */
@Component
public class Billing {
    private final JmsTemplate jms;

    Billing(JmsTemplate jms) {
        this.jms = jms;
    }

    @JmsListener(destination = "orders", concurrency = "2")
    public void bill(String order, @Header("JMSXDeliveryCount") int delivery) {
        System.out.println("Order " + order + ", delivery " + delivery);
        String[] itemAndPrice = order.split(":");
        jms.convertAndSend("invoices", itemAndPrice[0] + " costs " + itemAndPrice[1]);

        // Checked after the send, to show that a failure takes the invoice back.
        if (!itemAndPrice[1].matches("[0-9]+")) {
            throw new IllegalArgumentException("the price is not a number");
        }
    }
}
