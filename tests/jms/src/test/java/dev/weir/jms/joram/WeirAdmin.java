package dev.weir.jms.joram;

import dev.weir.jms.WeirInitialContextFactory;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import java.util.Hashtable;
import javax.naming.Context;
import javax.naming.InitialContext;
import javax.naming.NamingException;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.objectweb.jtests.jms.admin.Admin;

/**
 * JORAM's view of the provider. All its tests share one broker, which {@link JoramTest} starts with every destination
 * declared. So to create a thing is to bind its JNDI name, and to empty it if it is a queue.
 */
public final class WeirAdmin implements Admin {
    /** Static, because JORAM makes its instances by reflection. */
    static volatile String url;
    static volatile Class<?> contextFactory;

    private final Hashtable<String, String> bindings = new Hashtable<>();

    @Override
    public String getName() {
        return "Weir";
    }

    @Override
    public Context createContext() throws NamingException {
        bindings.put(Context.INITIAL_CONTEXT_FACTORY, contextFactory.getName());
        if (contextFactory == WeirInitialContextFactory.class) {
            bindings.put(Context.PROVIDER_URL, url);
        }
        return new InitialContext(bindings);
    }

    @Override
    public void createConnectionFactory(String name) {
        bindings.put("connectionfactory." + name, url);
    }

    @Override
    public void createQueueConnectionFactory(String name) {
        createConnectionFactory(name);
    }

    @Override
    public void createTopicConnectionFactory(String name) {
        createConnectionFactory(name);
    }

    @Override
    public void createQueue(String name) {
        bindings.put("queue." + name, name);
        try (JMSContext context = new JmsConnectionFactory(url).createContext()) {
            JMSConsumer consumer = context.createConsumer(context.createQueue(name));
            while (consumer.receiveNoWait() != null) {
                // Left by an earlier test.
            }
        }
    }

    @Override
    public void createTopic(String name) {
        bindings.put("topic." + name, name);
    }

    @Override
    public void deleteConnectionFactory(String name) {
        bindings.remove("connectionfactory." + name);
    }

    @Override
    public void deleteQueueConnectionFactory(String name) {
        deleteConnectionFactory(name);
    }

    @Override
    public void deleteTopicConnectionFactory(String name) {
        deleteConnectionFactory(name);
    }

    @Override
    public void deleteQueue(String name) {
        bindings.remove("queue." + name);
    }

    @Override
    public void deleteTopic(String name) {
        bindings.remove("topic." + name);
    }

    @Override
    public void startServer() {}

    @Override
    public void stopServer() {}

    @Override
    public void start() {}

    @Override
    public void stop() {}
}
