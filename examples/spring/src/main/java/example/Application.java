package example;

import jakarta.jms.ConnectionFactory;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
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
    ConnectionFactory connectionFactory() throws IOException {
        String secretFolder = System.getenv("WEIR_SECRET");
        if (secretFolder != null) {
            return fromSecret(Path.of(secretFolder));
        }
        return new JmsConnectionFactory(System.getenv().getOrDefault("WEIR_URL", "failover:(amqp://127.0.0.1:5672)"));
    }

    /** In a cluster, the Secret that the operator generates for a User has all that is needed, TLS included. */
    private static ConnectionFactory fromSecret(Path secret) throws IOException {
        String url = "failover:(amqps://%s:%s?transport.trustStoreLocation=%s)".formatted(
                Files.readString(secret.resolve("host")),
                Files.readString(secret.resolve("port")),
                secret.resolve("truststore.jks"));
        return new JmsConnectionFactory(
                Files.readString(secret.resolve("username")), Files.readString(secret.resolve("password")), url);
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
