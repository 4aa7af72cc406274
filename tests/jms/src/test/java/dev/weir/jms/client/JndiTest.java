package dev.weir.jms.client;

import static dev.weir.jms.harness.Manifests.factory;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Manifests.user;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.WeirInitialContextFactory;
import dev.weir.jms.harness.Manifests;
import dev.weir.jms.harness.Relay;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSContext;
import jakarta.jms.ResourceAllocationException;
import jakarta.jms.XAConnectionFactory;
import java.io.IOException;
import java.util.Hashtable;
import java.util.Map;
import javax.naming.AuthenticationException;
import javax.naming.CommunicationException;
import javax.naming.Context;
import javax.naming.InitialContext;
import javax.naming.NameNotFoundException;
import javax.naming.NamingException;
import org.apache.qpid.jms.JmsQueue;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class JndiTest extends WeirClientTest {
    @BeforeEach
    void declare() throws IOException {
        start(
                Manifests.broker(""),
                queue("orders", "address: jms/Orders, aliases: [queue/Orders]"),
                topic("prices", "aliases: [jms/Prices]"),
                queue("replies", "addressPattern: 'reply.*'"),
                factory("small", "aliases: [jms/Small], maxSessions: 1"),
                user("app", "permissions: [{address: '*', allow: [Send, Receive]}]"));
    }

    @Test
    void destinationIsFoundByItsAddressOrItsName() throws Exception {
        Context context = context(broker.url(), Manifests.password("app"));
        assertThat(context.lookup("jms/Orders")).isEqualTo(new JmsQueue("jms/Orders"));
        assertThat(context.lookup("orders")).isEqualTo(new JmsQueue("jms/Orders"));
        assertThat(context.lookup("prices")).isEqualTo(PRICES);
        assertThatThrownBy(() -> context.lookup("jms/Nothing")).isInstanceOf(NameNotFoundException.class);
    }

    @Test
    void destinationIsFoundByAnAliasOrAPattern() throws Exception {
        Context context = context(broker.url(), Manifests.password("app"));
        assertThat(context.lookup("queue/Orders")).isEqualTo(new JmsQueue("jms/Orders"));
        assertThat(context.lookup("jms/Prices")).isEqualTo(PRICES);
        assertThat(context.lookup("reply.a")).isEqualTo(new JmsQueue("reply.a"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"small", "jms/Small"})
    void factoryHasTheContextsLoginAndItsResourcesLimits(String name) throws Exception {
        XAConnectionFactory found = (XAConnectionFactory) context(broker.url(), Manifests.password("app")).lookup(name);
        XaClient xa = closeLater(new XaClient(found.createXAConnection()));
        xa.send(new JmsQueue("jms/Orders"), "order");
        assertThatThrownBy(xa.connection::createXASession)
                .isInstanceOf(ResourceAllocationException.class)
                .hasMessageContaining("maxSessions");
    }

    @Test
    void defaultFactoryOfWebLogicNeedsNoResource() throws Exception {
        Object found = context(broker.url(), Manifests.password("app")).lookup("weblogic.jms.XAConnectionFactory");
        try (JMSContext context = ((ConnectionFactory) found).createContext()) {
            context.createProducer().send(context.createQueue("jms/Orders"), "order");
        }
        assertThat(client(as("app")).drain(new JmsQueue("jms/Orders"))).containsExactly("order");
    }

    @Test
    void wrongPasswordAndDeadAddressAreToldApart() throws Exception {
        assertThatThrownBy(() -> context(broker.url(), "wrong").lookup("prices")).isInstanceOf(AuthenticationException.class);
        Relay down = closeLater(new Relay(() -> 0));
        assertThatThrownBy(() -> context(down.url(), "any").lookup("prices")).isInstanceOf(CommunicationException.class);
    }

    private static Context context(String url, String password) throws NamingException {
        return new InitialContext(new Hashtable<>(Map.of(
                Context.INITIAL_CONTEXT_FACTORY, WeirInitialContextFactory.class.getName(),
                Context.PROVIDER_URL, url,
                Context.SECURITY_PRINCIPAL, "app",
                Context.SECURITY_CREDENTIALS, password)));
    }
}
