package dev.weir.jms;

import static dev.weir.jms.harness.Manifests.broker;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.user;
import static dev.weir.jms.harness.Receiving.expect;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import java.io.IOException;
import org.apache.qpid.jms.JmsOperationTimedOutException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class LoginTest extends BrokerTest {
    @BeforeEach
    void declare() throws IOException {
        start(broker(""), queue("orders"), user("billing", "permissions: [{address: orders, allow: [Send, Receive]}]"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"SCRAM-SHA-256", "PLAIN"})
    void onlyAUsersOwnPasswordLogsIn(String mechanism) throws JMSException {
        String only = "amqp.saslMechanisms=" + mechanism;
        assertThatThrownBy(() -> client(only, "jms.username=billing", "jms.password=wrong"))
                .isInstanceOf(JMSSecurityException.class);
        assertThatThrownBy(() -> client(only, as("nobody"))).isInstanceOf(JMSSecurityException.class);

        Client client = client(only, as("billing"));
        client.send(ORDERS, mechanism);
        expect(client.consumer(ORDERS), mechanism);
    }

    @Test
    void anonymousClientIsRefusedByDefault() {
        assertThatThrownBy(this::client).isInstanceOf(JMSSecurityException.class);
        assertThatThrownBy(() -> client("amqp.saslLayer=false"))
                .isInstanceOf(JMSException.class)
                .isNotInstanceOf(JmsOperationTimedOutException.class);
    }

    @Test
    void wrongPasswordEndsFailover() {
        String url = "failover:(" + broker.url() + ")";
        assertThatThrownBy(() -> clientAt(url, AUTO_ACKNOWLEDGE, "jms.username=billing", "jms.password=wrong"))
                .isInstanceOf(JMSSecurityException.class);
    }
}
