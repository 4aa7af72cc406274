package dev.weir.jms;

import jakarta.jms.JMSException;
import java.util.List;
import javax.transaction.xa.XAException;

/** The XA error code for each answer of the broker, and for each failure to get one. */
final class XaErrors {
    private static final String TIMED_OUT = "amqp:transaction:timeout";

    private XaErrors() {}

    static XAException of(int code, String message) {
        XAException error = new XAException(message);
        error.errorCode = code;
        return error;
    }

    /** Nobody knows whether the request was carried out, so this must never be a rollback code. */
    static XAException unreachable(JMSException cause) {
        return because(XAException.XAER_RMFAIL, cause);
    }

    /** A session's work could not be handed over to its branch. */
    static XAException rolledBack(JMSException cause) {
        boolean hasTimedOut = Answer.of(cause.getMessage()).is(TIMED_OUT);
        return because(hasTimedOut ? XAException.XA_RBTIMEOUT : XAException.XA_RBROLLBACK, cause);
    }

    static XAException lostWithConnection() {
        return of(XAException.XA_RBCOMMFAIL, "The branch was rolled back when its connection was lost");
    }

    static void check(Answer answer) throws XAException {
        if (!answer.is(Answer.ACCEPTED)) {
            throw of(code(answer.condition()), answer.description());
        }
    }

    static List<String> values(Answer answer) throws XAException {
        if (!answer.is(Answer.VALUE)) {
            throw of(code(answer.condition()), answer.description());
        }
        try {
            return answer.values();
        } catch (JMSException cut) {
            throw because(XAException.XAER_RMERR, cut);
        }
    }

    private static XAException because(int code, JMSException cause) {
        XAException error = of(code, cause.getMessage());
        error.initCause(cause);
        return error;
    }

    private static int code(String condition) {
        switch (condition) {
            case Answer.UNKNOWN:
                return XAException.XAER_NOTA;
            case "weir:xa:duplicate":
                return XAException.XAER_DUPID;
            case Answer.PREPARED:
            case "weir:xa:protocol":
                return XAException.XAER_PROTO;
            case TIMED_OUT:
                return XAException.XA_RBTIMEOUT;
            case "weir:xa:rolled-back":
                return XAException.XA_RBROLLBACK;
            case "weir:xa:heuristic-commit":
                return XAException.XA_HEURCOM;
            case "weir:xa:heuristic-rollback":
                return XAException.XA_HEURRB;
            case "amqp:invalid-field":
                return XAException.XAER_INVAL;
            default:
                // A manager takes XAER_RMERR from a commit to mean that the branch can never commit, which no answer says.
                return XAException.XAER_RMFAIL;
        }
    }
}
