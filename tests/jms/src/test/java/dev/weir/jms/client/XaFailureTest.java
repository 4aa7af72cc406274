package dev.weir.jms.client;

import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Waiting.eventually;
import static javax.transaction.xa.XAException.XAER_NOTA;
import static javax.transaction.xa.XAException.XAER_RMFAIL;
import static javax.transaction.xa.XAException.XA_RBCOMMFAIL;
import static javax.transaction.xa.XAException.XA_RBROLLBACK;
import static javax.transaction.xa.XAResource.TMFAIL;
import static javax.transaction.xa.XAResource.TMSUCCESS;
import static javax.transaction.xa.XAResource.XA_OK;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.weir.jms.harness.Relay;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import java.io.IOException;
import java.util.concurrent.Future;
import javax.transaction.xa.XAException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class XaFailureTest extends WeirClientTest {
    private Relay relay;
    private XaClient xa;
    private MessageConsumer orders;

    @BeforeEach
    void beginABranch() throws Exception {
        start(queue("orders"), queue("invoices"));
        client().send(ORDERS, "a");
        relay = relay();
        xa = xaAt(relay.url());
        orders = xa.session.createConsumer(ORDERS);
        xa.bill(FIRST, orders, "a");
    }

    @ParameterizedTest
    @ValueSource(strings = {"crash", "stop", "cut"})
    void preparedBranchCommitsOnTheSameResourceAfterAReconnection(String fault) throws Exception {
        xa.prepare(FIRST);
        inflict(fault, relay);
        assertThat(xa.recover()).containsExactly("first");
        xa.resource.commit(FIRST, false);
        assertBilledOnce();
    }

    @ParameterizedTest
    @ValueSource(strings = {"crash", "stop", "cut"})
    void activeBranchRollsBackAndTheSessionCarriesOn(String fault) throws Exception {
        inflict(fault, relay);
        assertFails(XA_RBROLLBACK, () -> xa.resource.end(FIRST, TMSUCCESS));
        xa.resource.rollback(FIRST);
        billAgain();
    }

    @ParameterizedTest
    @ValueSource(strings = {"crash", "cut"})
    void endedBranchRollsBackAndTheSessionCarriesOn(String fault) throws Exception {
        xa.resource.end(FIRST, TMSUCCESS);
        inflict(fault, relay);
        admin().awaitStored("invoices", 0);
        assertThatThrownBy(() -> xa.resource.prepare(FIRST)).isInstanceOfSatisfying(
                XAException.class, error -> assertThat(error.errorCode).isIn(XA_RBROLLBACK, XA_RBCOMMFAIL));
        billAgain();
    }

    @Test
    void prepareAndCommitSucceedThoughTheirAnswersAreLost() throws Exception {
        xa.resource.end(FIRST, TMSUCCESS);
        XaClient observer = xa();
        relay.loseAnswers();
        Future<Integer> vote = inAnotherThread(() -> xa.resource.prepare(FIRST));
        eventually(() -> assertThat(observer.recover()).containsExactly("first"));
        relay.cut();
        assertThat(vote.get()).isEqualTo(XA_OK);

        Future<Void> commit = commitAndLoseTheAnswer(false);
        commit.get();
        assertBilledOnce();
    }

    @Test
    void onePhaseCommitWhoseAnswerIsLostIsNotCalledARollback() throws Exception {
        xa.resource.end(FIRST, TMSUCCESS);
        Future<Void> commit = commitAndLoseTheAnswer(true);
        assertFails(XAER_RMFAIL, () -> {
            throw assertThatThrownBy(commit::get).actual().getCause();
        });
        assertBilledOnce();
    }

    @Test
    void brokerThatIsAwayFailsTheCommitSoThatTheManagerTriesAgain() throws Exception {
        xa.prepare(FIRST);
        XaClient impatient = xaAt(relay.url(), "jms.requestTimeout=2000", "jms.closeTimeout=1000");
        broker.kill();
        assertFails(XAER_RMFAIL, () -> impatient.resource.commit(FIRST, false));
        broker.start();
        try {
            xa.resource.commit(FIRST, false);
        } catch (XAException error) {
            // The first commit may have got through when its connection came back.
            assertThat(error.errorCode).isEqualTo(XAER_NOTA);
        }
        assertBilledOnce();
    }

    @Test
    void managersThreadEndsTheBranchWhileASendWaitsForTheBroker() throws Exception {
        MessageProducer invoices = xa.session.createProducer(INVOICES);
        relay.loseAnswers();
        Future<Void> send = inAnotherThread(() -> {
            invoices.send(xa.session.createTextMessage("late"));
            return null;
        });
        admin().awaitStored("invoices", 2);
        broker.kill();
        inAnotherThread(() -> {
            xa.resource.end(FIRST, TMFAIL);
            return null;
        }).get();

        broker.start();
        eventually(() -> assertThat(send).isDone());
        billAgain();
    }

    @Test
    void linksOutliveAConnectionThatIsLostAgainWhileTheyAreBeingAttached() throws Exception {
        xa.prepare(FIRST);
        relay.cutOnceAt("weir/requests");
        relay.cutOnceAt("orders");
        relay.cut();
        xa.resource.rollback(FIRST);
        billAgain();
    }

    private Future<Void> commitAndLoseTheAnswer(boolean onePhase) throws IOException {
        relay.loseAnswers();
        Future<Void> commit = inAnotherThread(() -> {
            xa.resource.commit(FIRST, onePhase);
            return null;
        });
        admin().awaitStored("orders", 0);
        relay.cut();
        return commit;
    }

    private void billAgain() throws JMSException, XAException {
        xa.bill(SECOND, orders, "a");
        xa.prepare(SECOND);
        xa.resource.commit(SECOND, false);
        assertBilledOnce();
    }

    private void assertBilledOnce() throws JMSException {
        assertThat(client().drain(INVOICES)).containsExactly("for a");
        admin().awaitStored("orders", 0);
    }
}
