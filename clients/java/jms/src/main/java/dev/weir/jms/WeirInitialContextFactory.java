package dev.weir.jms;

import java.util.Hashtable;
import javax.naming.ConfigurationException;
import javax.naming.Context;
import javax.naming.NamingException;
import javax.naming.spi.InitialContextFactory;

/**
 * Gives a JNDI context that looks queues, topics and connection factories up by asking the broker.
 *
 * <pre>
 * java.naming.factory.initial = dev.weir.jms.WeirInitialContextFactory
 * java.naming.provider.url = amqps://main:5671?jms.caFile=/etc/weir/ca.crt
 * java.naming.security.principal = billing
 * java.naming.security.credentials = ...
 * </pre>
 *
 * <p>A factory that is looked up is a {@link WeirConnectionFactory} with the context's URL and login.
 */
public class WeirInitialContextFactory implements InitialContextFactory {
    /** JNDI makes the factory by its name. */
    public WeirInitialContextFactory() {}

    @Override
    public Context getInitialContext(Hashtable<?, ?> environment) throws NamingException {
        if (environment == null || environment.get(Context.PROVIDER_URL) == null) {
            throw new ConfigurationException(Context.PROVIDER_URL + " must be the broker's URI");
        }
        return new BrokerContext(environment);
    }
}
