package dev.weir.jms;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import org.apache.qpid.jms.meta.JmsConsumerInfo;
import org.apache.qpid.jms.meta.JmsProducerInfo;
import org.apache.qpid.jms.provider.Provider;
import org.apache.qpid.jms.provider.ProviderException;
import org.apache.qpid.jms.provider.ProviderFuture;
import org.apache.qpid.jms.provider.exceptions.ProviderIOException;
import org.apache.qpid.jms.provider.exceptions.ProviderOperationTimedOutException;

/**
 * The provider through which a connection attaches its links again.
 *
 * <p>Qpid JMS closes a link that fails then, even if the cause is that the new connection was lost too. That must fail the
 * reconnection instead, so that there is another.
 */
final class LinkRecovery implements InvocationHandler {
    private final Provider provider;

    private LinkRecovery(Provider provider) {
        this.provider = provider;
    }

    static Provider through(Provider provider) {
        return (Provider) Proxy.newProxyInstance(
                Provider.class.getClassLoader(), new Class<?>[] {Provider.class}, new LinkRecovery(provider));
    }

    @Override
    public Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
        boolean attaches = "create".equals(method.getName())
                && (arguments[0] instanceof JmsProducerInfo || arguments[0] instanceof JmsConsumerInfo);
        if (!attaches) {
            return passOn(method, arguments);
        }
        try {
            passOn(method, arguments);
            ((ProviderFuture) arguments[1]).sync();
            return null;
        } catch (ProviderIOException | ProviderOperationTimedOutException loss) {
            // Qpid JMS lets only an unchecked exception through.
            throw new IllegalStateException("The connection was lost while its links were being attached", loss);
        } catch (ProviderException refusal) {
            if (RequestLink.isOne(arguments[0])) {
                throw new IllegalStateException("The broker does not take requests at present", refusal);
            }
            throw refusal;
        }
    }

    private Object passOn(Method method, Object[] arguments) throws Throwable {
        try {
            return method.invoke(provider, arguments);
        } catch (InvocationTargetException thrown) {
            throw thrown.getCause();
        }
    }
}
