package dev.weir.ra;

import dev.weir.jms.WeirConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.XAConnection;
import javax.naming.NamingException;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** Recovers a bean's branches. It connects for each call, since a server never says that it is done with it. */
final class RecoveryResource implements XAResource {
    private final WeirActivationSpec spec;

    private interface Call<T> {
        T make(XAResource resource) throws XAException;
    }

    RecoveryResource(WeirActivationSpec spec) {
        this.spec = spec;
    }

    private <T> T connected(Call<T> call) throws XAException {
        try {
            WeirConnectionFactory factory = spec.clientFactory();
            // The bean's own connection has the client id.
            factory.setClientID(null);
            try (XAConnection connection = factory.createXAConnection()) {
                return call.make(connection.createXASession().getXAResource());
            }
        } catch (JMSException | NamingException failure) {
            XAException error = new XAException(XAException.XAER_RMFAIL);
            error.initCause(failure);
            throw error;
        }
    }

    @Override
    public Xid[] recover(int flags) throws XAException {
        return (flags & TMSTARTRSCAN) == 0 ? new Xid[0] : connected(resource -> resource.recover(TMSTARTRSCAN));
    }

    @Override
    public void commit(Xid xid, boolean onePhase) throws XAException {
        connected(resource -> {
            resource.commit(xid, onePhase);
            return null;
        });
    }

    @Override
    public void rollback(Xid xid) throws XAException {
        connected(resource -> {
            resource.rollback(xid);
            return null;
        });
    }

    @Override
    public void forget(Xid xid) throws XAException {
        connected(resource -> {
            resource.forget(xid);
            return null;
        });
    }

    @Override
    public int prepare(Xid xid) throws XAException {
        return connected(resource -> resource.prepare(xid));
    }

    @Override
    public void start(Xid xid, int flags) throws XAException {
        throw new XAException(XAException.XAER_PROTO);
    }

    @Override
    public void end(Xid xid, int flags) throws XAException {
        throw new XAException(XAException.XAER_PROTO);
    }

    @Override
    public boolean isSameRM(XAResource other) {
        return other == this;
    }

    @Override
    public boolean setTransactionTimeout(int seconds) {
        return false;
    }

    @Override
    public int getTransactionTimeout() {
        return 0;
    }
}
