package dev.weir.jms.client;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.WeirConnectionFactory;
import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Client;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import javax.transaction.xa.XAException;
import javax.transaction.xa.Xid;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;

/** What the tests of Weir's own client share. It runs with its default settings. */
abstract class WeirClientTest extends BrokerTest {
    protected static final Xid FIRST = xid("first");
    protected static final Xid SECOND = xid("second");

    /** The accessors have the names that the interface asks for. */
    protected record TestXid(int getFormatId, byte[] getGlobalTransactionId, byte[] getBranchQualifier) implements Xid {}

    protected static Xid xid(String globalId) {
        return new TestXid(7, globalId.getBytes(StandardCharsets.UTF_8), new byte[] {1});
    }

    protected XaClient xa(String... options) throws JMSException {
        return xaAt(broker.url(), options);
    }

    protected XaClient xaAt(String url, String... options) throws JMSException {
        return closeLater(new XaClient(new WeirConnectionFactory(withOptions(url, options)).createXAConnection()));
    }

    protected Client weirClient(String url, int sessionMode, String... options) throws JMSException {
        return new Client(closeLater(new WeirConnectionFactory(withOptions(url, options)).createConnection()), sessionMode);
    }

    protected static void assertFails(int errorCode, ThrowingCallable call) {
        assertThatThrownBy(call).isInstanceOfSatisfying(
                XAException.class, error -> assertThat(error.errorCode).as(error.getMessage()).isEqualTo(errorCode));
    }

    protected static String text(Message message) {
        try {
            return message.getBody(String.class);
        } catch (JMSException failure) {
            throw new AssertionError(failure);
        }
    }

    protected static <T> Future<T> inAnotherThread(Callable<T> work) {
        FutureTask<T> task = new FutureTask<>(work);
        new Thread(task).start();
        return task;
    }
}
