package dev.weir.ra;

import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSProducer;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.QueueBrowser;
import jakarta.jms.QueueReceiver;
import jakarta.jms.QueueSender;
import jakarta.jms.QueueSession;
import jakarta.jms.Session;
import jakarta.jms.TopicPublisher;
import jakarta.jms.TopicSession;
import jakarta.jms.TopicSubscriber;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.List;
import org.apache.qpid.jms.exceptions.JmsExceptionSupport;

/**
 * What an application holds in place of a pooled session or context, and of the producers and consumers of that.
 *
 * <p>JMS gives these some two hundred methods, of which all but a few only need to be passed on, so this is a proxy.
 */
final class Handle implements InvocationHandler {
    private static final List<Class<?>> INTERFACES = Arrays.asList(
            QueueSession.class, TopicSession.class, JMSContext.class, MessageProducer.class, QueueSender.class,
            TopicPublisher.class, JMSProducer.class, MessageConsumer.class, QueueReceiver.class, TopicSubscriber.class,
            JMSConsumer.class, QueueBrowser.class);

    private final Object target;
    private final Lease lease;
    /** The connection that the application holds, which ends the lease and the temporary destinations when it closes. */
    private final ConnectionHandle connection;

    private Handle(Object target, Lease lease, ConnectionHandle connection) {
        this.target = target;
        this.lease = lease;
        this.connection = connection;
    }

    /** Returns {@code target} itself unless it is one of the things that a lease owns. */
    static Object of(Object target, Lease lease, ConnectionHandle connection) {
        Class<?>[] interfaces = INTERFACES.stream().filter(type -> type.isInstance(target)).toArray(Class<?>[]::new);
        if (interfaces.length == 0) {
            return target;
        }
        return Proxy.newProxyInstance(Handle.class.getClassLoader(), interfaces, new Handle(target, lease, connection));
    }

    @Override
    public Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
        if (method.getDeclaringClass() == Object.class) {
            return "equals".equals(method.getName()) ? proxy == arguments[0] : method.invoke(target, arguments);
        }
        try {
            boolean isSession = target instanceof Session || target instanceof JMSContext;
            return isSession ? callSession(proxy, method, arguments) : callLink(proxy, method, arguments);
        } catch (JMSException failure) {
            // The interfaces of the simplified API throw only unchecked exceptions.
            throw method.getExceptionTypes().length == 0 ? JmsExceptionSupport.createRuntimeException(failure) : failure;
        }
    }

    private Object callSession(Object proxy, Method method, Object[] arguments) throws Throwable {
        String name = method.getName();
        if ("close".equals(name)) {
            if (target instanceof JMSContext) {
                connection.close();
            }
            lease.close();
            return null;
        }
        lease.checkOpen();
        switch (name) {
            case "getTransacted":
                return lease.isTransacted();
            case "getAcknowledgeMode":
            case "getSessionMode":
                return lease.isTransacted() ? Session.SESSION_TRANSACTED : Session.AUTO_ACKNOWLEDGE;
            case "commit":
            case "rollback":
                if (!lease.isTransacted()) {
                    throw new IllegalStateException("The session is not transacted, unless localTransactions is set");
                }
                return passOn(proxy, method, arguments);
            case "start":
            case "stop":
            case "recover":
                // A pooled connection is always started, and each message is acknowledged as it is received.
                return null;
            case "setClientID":
            case "setExceptionListener":
            case "setMessageListener":
                throw ConnectionHandle.forbidden(name);
            default:
                return passOn(proxy, method, arguments);
        }
    }

    private Object callLink(Object proxy, Method method, Object[] arguments) throws Throwable {
        String name = method.getName();
        if ("close".equals(name)) {
            lease.removeLink(target);
            return passOn(proxy, method, arguments);
        }
        lease.checkOpen();
        if ("send".equals(name) || "publish".equals(name) || name.startsWith("receive")) {
            lease.enlist();
        }
        return passOn(proxy, method, arguments);
    }

    private Object passOn(Object proxy, Method method, Object[] arguments) throws Throwable {
        Object result;
        try {
            result = method.invoke(target, arguments);
        } catch (InvocationTargetException thrown) {
            throw thrown.getCause();
        }
        if (result == target) {
            return proxy;
        }
        if (!method.getName().startsWith("create")) {
            return result;
        }
        connection.noteIfTemporary(result);
        if (result instanceof AutoCloseable) {
            lease.addLink((AutoCloseable) result);
        }
        return of(result, lease, connection);
    }
}
