package dev.weir.jms;

import java.net.URI;
import java.net.URISyntaxException;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.StringJoiner;
import org.apache.qpid.jms.util.PropertyUtil;
import org.apache.qpid.jms.util.URISupport;

/** Makes a {@code failover:} URI of any URI, and fills in the options that it leaves out. */
final class Reconnection {
    private static final String[][] OF_THE_WHOLE = {
        {"failover.reconnectDelay", "250"},
        {"failover.maxReconnectDelay", "2000"},
        // A connection that has once been open tries for ever. A first one fails, so that a wrong address is noticed.
        {"failover.startupMaxReconnectAttempts", "4"},
        // The default spins before it waits, which takes the processor from the threads that it waits for.
        {"provider.futureType", "conservative"},
    };
    private static final String[][] OF_EACH_ADDRESS = {
        {"transport.connectTimeout", "2000"},
        {"amqp.idleTimeout", "10000"},
    };

    private Reconnection() {}

    static URI of(URI uri, boolean hasToken) throws URISyntaxException {
        URISupport.CompositeData failover =
                URISupport.parseComposite("failover".equals(uri.getScheme()) ? uri : new URI("failover:(" + uri + ")"));
        Map<String, String> options = new LinkedHashMap<>(failover.getParameters());
        for (String[] option : OF_THE_WHOLE) {
            options.putIfAbsent(option[0], option[1]);
        }
        StringJoiner addresses = new StringJoiner(",", "failover:(", ")?");
        for (URI address : failover.getComponents()) {
            Map<String, String> own = new LinkedHashMap<>(URISupport.parseParameters(address));
            for (String[] option : OF_EACH_ADDRESS) {
                own.putIfAbsent(option[0], option[1]);
            }
            if (hasToken) {
                // Qpid JMS prefers SCRAM, which cannot carry a token.
                own.putIfAbsent("amqp.saslMechanisms", "PLAIN");
            }
            addresses.add(PropertyUtil.replaceQuery(address, own).toString());
        }
        return new URI(addresses + PropertyUtil.createQueryString(options));
    }
}
