package dev.weir.jms.client;

import static dev.weir.jms.harness.Manifests.queue;
import static javax.transaction.xa.XAException.XAER_DUPID;
import static javax.transaction.xa.XAException.XAER_INVAL;
import static javax.transaction.xa.XAException.XAER_NOTA;
import static javax.transaction.xa.XAException.XAER_OUTSIDE;
import static javax.transaction.xa.XAException.XAER_PROTO;
import static javax.transaction.xa.XAException.XA_RBROLLBACK;
import static javax.transaction.xa.XAResource.TMFAIL;
import static javax.transaction.xa.XAResource.TMJOIN;
import static javax.transaction.xa.XAResource.TMNOFLAGS;
import static javax.transaction.xa.XAResource.TMONEPHASE;
import static javax.transaction.xa.XAResource.TMRESUME;
import static javax.transaction.xa.XAResource.TMSUCCESS;
import static javax.transaction.xa.XAResource.TMSUSPEND;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.WeirXaSession;
import jakarta.jms.JMSException;
import jakarta.jms.TransactionInProgressException;
import java.util.Arrays;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Each test misuses a branch that has work, and then shows that the branch still commits whole. */
class XaMisuseTest extends WeirClientTest {
    private XaClient xa;
    private XAResource resource;

    @BeforeEach
    void beginABranch() throws Exception {
        start(queue("orders"), queue("invoices"));
        client().send(ORDERS, "a");
        xa = xa();
        resource = xa.resource;
        xa.bill(FIRST, xa.session.createConsumer(ORDERS), "a");
    }

    @Test
    void whileItIsActive() throws Exception {
        XAResource other = xa().resource;
        assertFails(XAER_PROTO, () -> resource.start(SECOND, TMNOFLAGS));
        assertFails(XAER_DUPID, () -> other.start(FIRST, TMNOFLAGS));
        assertFails(XAER_PROTO, () -> other.start(FIRST, TMRESUME));
        assertFails(XAER_PROTO, () -> other.end(FIRST, TMSUCCESS));
        assertFails(XAER_PROTO, () -> resource.prepare(FIRST));
        assertFails(XAER_PROTO, () -> resource.commit(FIRST, true));
        assertFails(XAER_PROTO, () -> resource.commit(FIRST, false));
        assertFails(XAER_PROTO, () -> resource.rollback(FIRST));
        assertThatThrownBy(xa.session::commit).isInstanceOf(TransactionInProgressException.class);
        assertThatThrownBy(xa.session::rollback).isInstanceOf(TransactionInProgressException.class);
        xa.prepare(FIRST);
        assertCommits();
    }

    @Test
    void whileItIsSuspendedOrEnded() throws Exception {
        resource.end(FIRST, TMSUSPEND);
        assertFails(XAER_PROTO, () -> resource.end(FIRST, TMSUSPEND));
        assertFails(XAER_PROTO, () -> resource.prepare(FIRST));
        resource.end(FIRST, TMSUCCESS);
        assertFails(XAER_PROTO, () -> resource.end(FIRST, TMSUCCESS));
        assertFails(XAER_PROTO, () -> resource.start(FIRST, TMRESUME));
        assertFails(XAER_PROTO, () -> resource.commit(FIRST, false));
        assertFails(XAER_NOTA, () -> resource.forget(FIRST));
        resource.prepare(FIRST);
        assertCommits();
    }

    @Test
    void whileItIsPrepared() throws Exception {
        xa.prepare(FIRST);
        assertFails(XAER_DUPID, () -> resource.start(FIRST, TMNOFLAGS));
        assertFails(XAER_PROTO, () -> resource.start(FIRST, TMJOIN));
        assertFails(XAER_PROTO, () -> resource.end(FIRST, TMFAIL));
        assertFails(XAER_PROTO, () -> resource.prepare(FIRST));
        assertFails(XAER_PROTO, () -> resource.commit(FIRST, true));
        assertFails(XAER_NOTA, () -> resource.forget(FIRST));
        assertCommits();
        assertFails(XAER_NOTA, () -> resource.commit(FIRST, false));
        assertFails(XAER_NOTA, () -> resource.rollback(FIRST));
    }

    @Test
    void sessionWithWorkInALocalTransaction() throws Exception {
        xa.prepare(FIRST);
        ((WeirXaSession) xa.session).setAutoCommit(false);
        xa.send(ORDERS, "local");
        assertFails(XAER_OUTSIDE, () -> resource.start(SECOND, TMNOFLAGS));
        xa.session.rollback();
        assertCommits();
    }

    @Test
    void unknownXid() throws Exception {
        assertFails(XAER_NOTA, () -> resource.end(SECOND, TMSUCCESS));
        xa.prepare(FIRST);
        assertFails(XAER_NOTA, () -> resource.start(SECOND, TMJOIN));
        assertFails(XAER_NOTA, () -> resource.start(SECOND, TMRESUME));
        assertFails(XAER_NOTA, () -> resource.prepare(SECOND));
        assertFails(XAER_NOTA, () -> resource.commit(SECOND, true));
        assertFails(XAER_NOTA, () -> resource.rollback(SECOND));
        assertFails(XAER_NOTA, () -> resource.forget(SECOND));
        assertCommits();
    }

    @Test
    void invalidArguments() throws Exception {
        byte[] one = {1};
        for (Xid invalid : Arrays.asList(
                null, new TestXid(-1, one, one), new TestXid(7, new byte[0], one), new TestXid(7, new byte[65], one),
                new TestXid(7, one, new byte[65]))) {
            assertFails(XAER_INVAL, () -> resource.rollback(invalid));
        }
        assertFails(XAER_INVAL, () -> resource.start(SECOND, TMJOIN | TMRESUME));
        assertFails(XAER_INVAL, () -> resource.end(FIRST, TMNOFLAGS));
        assertFails(XAER_INVAL, () -> resource.recover(TMNOFLAGS));
        assertFails(XAER_INVAL, () -> resource.recover(TMONEPHASE));
        assertFails(XAER_INVAL, () -> resource.setTransactionTimeout(-1));
        xa.prepare(FIRST);
        assertCommits();
    }

    @Test
    void branchThatHasFailedCannotBePrepared() throws Exception {
        resource.end(FIRST, TMFAIL);
        assertFails(XA_RBROLLBACK, () -> resource.prepare(FIRST));
        xa.close();
        assertThat(client().drain(ORDERS)).containsExactly("a");
        admin().awaitStored("invoices", 0);
    }

    private void assertCommits() throws JMSException, XAException {
        resource.commit(FIRST, false);
        assertThat(client().drain(INVOICES)).containsExactly("for a");
        admin().awaitStored("orders", 0);
    }
}
