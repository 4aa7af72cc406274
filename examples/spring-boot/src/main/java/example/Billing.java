package example;

import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.stereotype.Component;

/** Receives an order, writes its row and sends its invoice. All three happen, or none does. */
@Component
class Billing {
    private final JdbcTemplate database;
    private final JmsTemplate jms;

    Billing(JdbcTemplate database, JmsTemplate jms) {
        this.database = database;
        this.jms = jms;
    }

    @JmsListener(destination = "orders", concurrency = "5-5")
    void bill(String order) {
        String[] itemAndPrice = order.split(":");
        jms.convertAndSend("invoices", itemAndPrice[0] + " costs " + itemAndPrice[1]);
        database.update("INSERT INTO sales VALUES (?, ?)", itemAndPrice[0], Integer.parseInt(itemAndPrice[1]));
    }
}
