package dev.weir.jms;

import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import java.util.Arrays;
import java.util.Hashtable;
import java.util.List;
import javax.naming.AuthenticationException;
import javax.naming.CommunicationException;
import javax.naming.ConfigurationException;
import javax.naming.NameNotFoundException;
import javax.naming.NamingException;
import org.apache.qpid.jms.jndi.ReadOnlyContext;

/** Asks the broker for each name. It keeps no connection, since applications seldom close a context. */
@SuppressWarnings("unchecked") // The listings that it inherits return raw types.
final class BrokerContext extends ReadOnlyContext {
    private static final long serialVersionUID = 1;
    /** What other providers call their default factories. Each is found unless the broker has something of that name. */
    private static final List<String> DEFAULT_FACTORIES = Arrays.asList(
            "ConnectionFactory", "QueueConnectionFactory", "TopicConnectionFactory", "GenericConnectionFactory",
            "XAConnectionFactory", "XAQueueConnectionFactory", "XATopicConnectionFactory",
            "weblogic.jms.ConnectionFactory", "weblogic.jms.XAConnectionFactory");

    BrokerContext(Hashtable<?, ?> environment) {
        super(environment);
    }

    @Override
    public Object lookup(String name) throws NamingException {
        if (name.isEmpty()) {
            return new BrokerContext(environment);
        }
        WeirConnectionFactory factory = newFactory();
        try {
            Object found = factory.lookUp(name);
            if (found instanceof Destination) {
                return found;
            }
            if (found != null) {
                factory.setResourceName((String) found);
            } else if (!DEFAULT_FACTORIES.contains(name)) {
                throw new NameNotFoundException("The broker has no queue, topic or connection factory called " + name);
            }
            return factory;
        } catch (JMSSecurityException refusal) {
            throw because(new AuthenticationException(refusal.getMessage()), refusal);
        } catch (JMSException failure) {
            throw because(new CommunicationException("Cannot look " + name + " up: " + failure.getMessage()), failure);
        }
    }

    private WeirConnectionFactory newFactory() throws NamingException {
        WeirConnectionFactory factory;
        try {
            factory = new WeirConnectionFactory(setting(PROVIDER_URL).trim());
        } catch (IllegalArgumentException fault) {
            throw because(new ConfigurationException(PROVIDER_URL + " is not a valid URI"), fault);
        }
        if (setting(SECURITY_PRINCIPAL) != null) {
            factory.setUsername(setting(SECURITY_PRINCIPAL));
            factory.setPassword(setting(SECURITY_CREDENTIALS));
        }
        return factory;
    }

    private String setting(String name) {
        Object value = environment.get(name);
        if (value instanceof char[]) {
            return new String((char[]) value);
        }
        return value == null ? null : value.toString();
    }

    private static NamingException because(NamingException error, Exception cause) {
        error.setRootCause(cause);
        return error;
    }
}
