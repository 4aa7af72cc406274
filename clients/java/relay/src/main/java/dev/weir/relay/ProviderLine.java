package dev.weir.relay;

import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import java.util.Hashtable;
import javax.naming.Context;
import javax.naming.InitialContext;
import javax.naming.NameNotFoundException;
import javax.naming.NamingException;

/** A connection to a JMS provider, which is found through JNDI. */
final class ProviderLine extends Line {
    private final Context context;

    private ProviderLine(Connection connection, Context context) {
        super(connection);
        this.context = context;
    }

    /** {@code end} is the settings of the source or of the target. */
    static ProviderLine open(Settings end) throws JMSException, NamingException {
        Hashtable<String, String> environment = new Hashtable<>(end.part("jndi").all());
        environment.putAll(end.part("secretJndi").all());
        Context context = new InitialContext(environment);
        boolean isOpen = false;
        try {
            ConnectionFactory factory = lookUp(context, end.text("factory"), ConnectionFactory.class);
            String username = end.text("username");
            Connection connection =
                    username == null ? factory.createConnection() : factory.createConnection(username, end.text("password"));
            isOpen = true;
            return new ProviderLine(connection, context);
        } finally {
            if (!isOpen) {
                context.close();
            }
        }
    }

    private static <T> T lookUp(Context context, String name, Class<T> type) throws NamingException {
        Object found = context.lookup(name);
        if (!type.isInstance(found)) {
            String actual = found == null ? "null" : found.getClass().getName();
            throw new NameNotFoundException(name + " is a " + actual + ", and no " + type.getName() + "; check relay.api");
        }
        return type.cast(found);
    }

    @Override
    Destination find(String name) throws NamingException {
        return lookUp(context, name, Destination.class);
    }

    @Override
    void release() throws JMSException, NamingException {
        try {
            super.release();
        } finally {
            context.close();
        }
    }
}
