package dev.weir.jms.client;

import static dev.weir.jms.harness.Receiving.expect;
import static javax.transaction.xa.XAResource.TMENDRSCAN;
import static javax.transaction.xa.XAResource.TMNOFLAGS;
import static javax.transaction.xa.XAResource.TMSTARTRSCAN;
import static javax.transaction.xa.XAResource.TMSUCCESS;
import static javax.transaction.xa.XAResource.XA_OK;
import static org.assertj.core.api.Assertions.assertThat;

import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.XAConnection;
import jakarta.jms.XASession;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** A started XA connection with one session, driven as a transaction manager would. */
final class XaClient implements AutoCloseable {
    final XAConnection connection;
    final XASession session;
    final XAResource resource;

    XaClient(XAConnection connection) throws JMSException {
        this.connection = connection;
        session = connection.createXASession();
        resource = session.getXAResource();
        connection.start();
    }

    void send(Destination destination, String text) throws JMSException {
        try (MessageProducer producer = session.createProducer(destination)) {
            producer.send(session.createTextMessage(text));
        }
    }

    /** Starts a branch, receives the order with this text in it, and sends its invoice. */
    void bill(Xid xid, MessageConsumer orders, String text) throws JMSException, XAException {
        resource.start(xid, TMNOFLAGS);
        expect(orders, text);
        send(session.createQueue("invoices"), "for " + text);
    }

    void prepare(Xid xid) throws XAException {
        resource.end(xid, TMSUCCESS);
        assertThat(resource.prepare(xid)).isEqualTo(XA_OK);
    }

    /** The global ids of the branches that are prepared or heuristically completed. */
    List<String> recover() throws XAException {
        return Arrays.stream(resource.recover(TMSTARTRSCAN | TMENDRSCAN))
                .map(xid -> new String(xid.getGlobalTransactionId(), StandardCharsets.UTF_8))
                .toList();
    }

    @Override
    public void close() throws JMSException {
        connection.close();
    }
}
