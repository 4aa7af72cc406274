package dev.weir.jms.client;

import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Receiving.deliveryCount;
import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.take;
import static dev.weir.jms.harness.Waiting.PATIENCE;
import static javax.transaction.xa.XAException.XAER_NOTA;
import static javax.transaction.xa.XAException.XA_RBTIMEOUT;
import static javax.transaction.xa.XAResource.TMENDRSCAN;
import static javax.transaction.xa.XAResource.TMFAIL;
import static javax.transaction.xa.XAResource.TMJOIN;
import static javax.transaction.xa.XAResource.TMNOFLAGS;
import static javax.transaction.xa.XAResource.TMRESUME;
import static javax.transaction.xa.XAResource.TMSTARTRSCAN;
import static javax.transaction.xa.XAResource.TMSUCCESS;
import static javax.transaction.xa.XAResource.TMSUSPEND;
import static javax.transaction.xa.XAResource.XA_OK;
import static javax.transaction.xa.XAResource.XA_RDONLY;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.WeirConnectionFactory;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.TransactionRolledBackException;
import jakarta.jms.XAJMSContext;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class XaTest extends WeirClientTest {
    private XaClient xa;
    private MessageConsumer orders;

    @BeforeEach
    void declare() throws IOException, JMSException {
        start(queue("orders"), queue("invoices"), topic("prices"));
        client().sendAll(ORDERS, List.of("a", "b"));
        xa = xa();
        orders = xa.session.createConsumer(ORDERS);
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void workTakesEffectOnlyWithTheCommit(boolean onePhase) throws Exception {
        xa.bill(FIRST, orders, "a");
        xa.resource.end(FIRST, TMSUCCESS);
        if (!onePhase) {
            assertThat(xa.resource.prepare(FIRST)).isEqualTo(XA_OK);
            admin().awaitStates("invoices", "send transaction");
        }
        assertThat(client().drain(INVOICES)).isEmpty();

        xa.resource.commit(FIRST, onePhase);
        assertThat(client().drain(INVOICES)).containsExactly("for a");
        admin().awaitStored("orders", 1);
    }

    @ParameterizedTest
    @ValueSource(strings = {"ended", "failed", "prepared"})
    void rollbackRedeliversInOrderAndCountsTheFailure(String state) throws Exception {
        xa.bill(FIRST, orders, "a");
        xa.resource.end(FIRST, state.equals("failed") ? TMFAIL : TMSUCCESS);
        if (state.equals("prepared")) {
            xa.resource.prepare(FIRST);
        }
        xa.resource.rollback(FIRST);
        assertThat(deliveryCount(expect(orders, "a"))).isEqualTo(2);
        assertThat(deliveryCount(expect(orders, "b"))).isEqualTo(1);
        admin().awaitStored("invoices", 0);
    }

    @Test
    void branchThatHasDoneNothingIsReadOnly() throws Exception {
        xa.resource.start(FIRST, TMNOFLAGS);
        xa.resource.end(FIRST, TMSUCCESS);
        assertThat(xa.resource.prepare(FIRST)).isEqualTo(XA_RDONLY);
        assertFails(XAER_NOTA, () -> xa.resource.commit(FIRST, false));
    }

    @Test
    void suspendedBranchIsUntouchedByTheOneBetween() throws Exception {
        xa.bill(FIRST, orders, "a");
        xa.resource.end(FIRST, TMSUSPEND);
        xa.bill(SECOND, orders, "b");
        xa.resource.end(SECOND, TMSUCCESS);
        xa.resource.commit(SECOND, true);
        assertThat(client().drain(INVOICES)).containsExactly("for b");

        xa.resource.start(FIRST, TMRESUME);
        xa.send(INVOICES, "more for a");
        xa.prepare(FIRST);
        xa.resource.commit(FIRST, false);
        assertThat(client().drain(INVOICES)).containsExactly("for a", "more for a");
        admin().awaitStored("orders", 0);
    }

    @Test
    void sessionOfAnotherConnectionJoinsAndMayCloseBeforeTheEnd() throws Exception {
        XaClient other = xa();
        assertThat(other.resource.isSameRM(xa.resource)).isTrue();
        xa.bill(FIRST, orders, "a");
        other.resource.start(FIRST, TMJOIN);
        other.send(INVOICES, "joined");
        other.session.close();
        other.resource.end(FIRST, TMSUCCESS);
        xa.prepare(FIRST);
        xa.resource.commit(FIRST, false);
        assertThat(client().drain(INVOICES)).containsExactlyInAnyOrder("for a", "joined");
    }

    @Test
    void workOutsideABranchCommitsAtOnce() throws Exception {
        expect(orders, "a");
        xa.send(INVOICES, "alone");
        xa.close();
        assertThat(client().drain(INVOICES)).containsExactly("alone");
        assertThat(client().drain(ORDERS)).containsExactly("b");
    }

    @Test
    void messageThatAListenerHasJoinsTheBranchThatItStarts() throws Exception {
        List<String> deliveries = new CopyOnWriteArrayList<>();
        orders.setMessageListener(message -> {
            try {
                deliveries.add(message.getBody(String.class));
                xa.resource.start(FIRST, TMNOFLAGS);
                xa.prepare(FIRST);
                if (deliveries.size() == 1) {
                    xa.resource.rollback(FIRST);
                } else {
                    xa.resource.commit(FIRST, false);
                }
            } catch (JMSException | XAException failure) {
                deliveries.add(failure.toString());
            }
        });
        admin().awaitStored("orders", 0);
        assertThat(deliveries).containsExactly("a", "a", "b");
    }

    @Test
    void branchTimesOutInTheBrokerAndFreesItsMessages() throws Exception {
        xa.resource.setTransactionTimeout(1);
        xa.bill(FIRST, orders, "a");
        xa.resource.end(FIRST, TMSUCCESS);
        admin().awaitStored("invoices", 0);
        assertFails(XA_RBTIMEOUT, () -> xa.resource.prepare(FIRST));
        assertThat(take(orders, 2)).containsExactlyInAnyOrder("a", "b");
    }

    @Test
    void sendAfterAnotherThreadHasRolledTheBranchBackDoesNotCommitAlone() throws Exception {
        xa.bill(FIRST, orders, "a");
        inAnotherThread(() -> {
            xa.resource.end(FIRST, TMFAIL);
            xa.resource.rollback(FIRST);
            return null;
        }).get();
        assertThatThrownBy(() -> xa.send(INVOICES, "late")).isInstanceOf(TransactionRolledBackException.class);

        xa.resource.start(SECOND, TMNOFLAGS);
        xa.send(INVOICES, "next");
        xa.resource.end(SECOND, TMSUCCESS);
        xa.resource.commit(SECOND, true);
        assertThat(client().drain(INVOICES)).containsExactly("next");
        admin().awaitStored("orders", 2);
    }

    @Test
    void recoveryReturnsEveryXidWhole() throws Exception {
        List<String> prepared = new ArrayList<>();
        for (int number = 0; number < 250; number++) {
            byte[] longest = new byte[Xid.MAXGTRIDSIZE];
            Arrays.fill(longest, (byte) number);
            Xid xid = new TestXid(number % 2 == 0 ? 0 : Integer.MIN_VALUE, longest, number == 0 ? new byte[0] : longest);
            xa.resource.start(xid, TMNOFLAGS);
            xa.send(INVOICES, "invoice");
            xa.prepare(xid);
            prepared.add(describe(xid));
        }
        XAResource other = xa().resource;
        assertThat(other.recover(TMSTARTRSCAN)).extracting(XaTest::describe).containsExactlyInAnyOrderElementsOf(prepared);
        assertThat(other.recover(TMNOFLAGS)).isEmpty();
        assertThat(other.recover(TMENDRSCAN)).isEmpty();
    }

    @Test
    void simplifiedApiPublishesAndReceivesInABranch() throws Exception {
        XAJMSContext context = closeLater(new WeirConnectionFactory(broker.url()).createXAContext());
        JMSConsumer subscriber = context.createSharedDurableConsumer(PRICES, "all");
        XAResource resource = context.getXAResource();
        resource.start(FIRST, TMNOFLAGS);
        context.createProducer().send(PRICES, "price");
        resource.end(FIRST, TMSUCCESS);
        assertThat(subscriber.receiveNoWait()).isNull();
        resource.commit(FIRST, true);

        resource.start(SECOND, TMNOFLAGS);
        assertThat(subscriber.receiveBody(String.class, PATIENCE.toMillis())).isEqualTo("price");
        resource.end(SECOND, TMSUCCESS);
        resource.rollback(SECOND);
        assertThat(subscriber.receive(PATIENCE.toMillis()).getJMSRedelivered()).isTrue();
    }

    private static String describe(Xid xid) {
        return xid.getFormatId() + Arrays.toString(xid.getGlobalTransactionId()) + Arrays.toString(xid.getBranchQualifier());
    }
}
