package example;

import jakarta.jms.ConnectionFactory;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.jms.annotation.EnableJms;
import org.springframework.jms.config.DefaultJmsListenerContainerFactory;
import org.springframework.jms.core.JmsTemplate;

/** Starts {@link Billing}, and places each argument as an order. */
@Configuration
@EnableJms
public class Application {
    public static void main(String[] orders) {
        var context = new AnnotationConfigApplicationContext(Application.class, Billing.class);
        context.registerShutdownHook();
        for (String order : orders) {
            context.getBean(JmsTemplate.class).convertAndSend("orders", order);
        }
    }

    /** With a failover URL the client reconnects by itself when the broker restarts. */
    @Bean
    ConnectionFactory connectionFactory() {
        return new JmsConnectionFactory(System.getenv().getOrDefault("WEIR_URL", "failover:(amqp://127.0.0.1:5672)"));
    }

    /** A transacted session rolls back when the listener throws, which the broker counts as a failed delivery. */
    @Bean
    DefaultJmsListenerContainerFactory jmsListenerContainerFactory(ConnectionFactory connectionFactory) {
        var containers = new DefaultJmsListenerContainerFactory();
        containers.setConnectionFactory(connectionFactory);
        containers.setSessionTransacted(true);
        containers.setErrorHandler(error -> System.out.println("Rolled back: " + error.getCause()));
        return containers;
    }

    /** Inside a listener, a template on the same factory joins the listener's transaction. */
    @Bean
    JmsTemplate jmsTemplate(ConnectionFactory connectionFactory) {
        return new JmsTemplate(connectionFactory);
    }
}
