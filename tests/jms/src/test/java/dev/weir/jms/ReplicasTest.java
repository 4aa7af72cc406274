package dev.weir.jms;

import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.numbers;
import static dev.weir.jms.harness.Waiting.eventually;
import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import dev.weir.jms.harness.Pods;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.TransactionRolledBackException;
import org.junit.jupiter.api.Test;

/** Qpid JMS with nothing but a failover URL, while three replicas lose their leader. */
class ReplicasTest extends BrokerTest {
    @Test
    void transactedWorkerHandlesEachMessageOnceThroughTheDeathOfTheLeader() throws Exception {
        Pods pods = closeLater(new Pods(folder, "replicas.serve"));
        String url = "failover:(" + String.join(",", pods.urls()) + ")";
        Client producer = clientAt(url, AUTO_ACKNOWLEDGE);
        Client worker = clientAt(url, SESSION_TRANSACTED);
        MessageConsumer orders = worker.consumer(ORDERS);
        producer.sendAll(ORDERS, numbers(10));
        invoice(worker, expect(orders, "0"));
        worker.session.commit();

        invoice(worker, expect(orders, "1"));
        pods.ask("the leader is replaced");
        assertThatThrownBy(worker.session::commit).isInstanceOf(TransactionRolledBackException.class);
        producer.sendAll(ORDERS, numbers(20).subList(10, 20));

        // The client may also give up a transaction that it began while reconnecting.
        eventually(() -> assertThatCode(() -> {
            for (Message order = orders.receiveNoWait(); order != null; order = orders.receiveNoWait()) {
                invoice(worker, order);
                worker.session.commit();
            }
            assertThat(producer.browse(ORDERS, null)).isEmpty();
            assertThat(producer.browse(INVOICES, null)).hasSizeGreaterThanOrEqualTo(20);
        }).doesNotThrowAnyException());
        assertThat(producer.drain(INVOICES)).isEqualTo(numbers(20));
    }

    private static void invoice(Client worker, Message order) throws JMSException {
        worker.send(INVOICES, order.getBody(String.class));
    }
}
