package dev.weir.ra;

import dev.weir.jms.WeirConnectionFactory;
import jakarta.resource.spi.ActivationSpec;
import jakarta.resource.spi.InvalidPropertyException;
import jakarta.resource.spi.ResourceAdapter;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import javax.naming.InitialContext;
import javax.naming.NamingException;

/** The activation properties of a message-driven bean. */
public class WeirActivationSpec extends ConnectionSettings implements ActivationSpec {
    private static final long serialVersionUID = 1;
    private static final int DEFAULT_SESSIONS = 10;

    /** The address or the name of the Queue or Topic. */
    private String destination;
    /** The JNDI name of the destination. */
    private String destinationLookup;
    /** Which kind the destination must be. */
    private String destinationType;
    /** The JNDI name of the connection factory whose settings are used. */
    private String connectionFactoryLookup;
    /** The selector. */
    private String messageSelector;
    /** How a delivery outside a transaction is acknowledged. */
    private String acknowledgeMode;
    /** Whether a topic's subscription is durable. */
    private String subscriptionDurability;
    /** The name of a topic's subscription. */
    private String subscriptionName;
    /** How many messages are delivered at once. */
    private Integer maxSessions = DEFAULT_SESSIONS;
    /** The adapter, whose settings are the defaults. */
    private WeirResourceAdapter adapter;
    /** What {@link #connectionFactoryLookup} has been found to name. */
    private WeirManagedConnectionFactory lookedUp;

    /** The application server makes one for each bean. */
    public WeirActivationSpec() {}

    /**
     * Returns the address or the name of the Queue or Topic.
     *
     * @return the setting
     */
    public String getDestination() {
        return destination;
    }

    /**
     * Sets the address or the name of the Queue or Topic.
     *
     * @param destination what the broker calls it, or else a JNDI name
     */
    public void setDestination(String destination) {
        this.destination = destination;
    }

    /**
     * Returns the JNDI name of the destination.
     *
     * @return the setting
     */
    public String getDestinationLookup() {
        return destinationLookup;
    }

    /**
     * Sets the JNDI name of the destination.
     *
     * @param destinationLookup its name in the application server, or else at the broker
     */
    public void setDestinationLookup(String destinationLookup) {
        this.destinationLookup = destinationLookup;
    }

    /**
     * Returns which kind the destination must be.
     *
     * @return the setting
     */
    public String getDestinationType() {
        return destinationType;
    }

    /**
     * Sets which kind the destination must be.
     *
     * @param destinationType the name of the interface Queue or Topic, or null for either
     */
    public void setDestinationType(String destinationType) {
        this.destinationType = destinationType;
    }

    /**
     * Returns the JNDI name of the connection factory whose settings are used.
     *
     * @return the setting
     */
    public String getConnectionFactoryLookup() {
        return connectionFactoryLookup;
    }

    /**
     * Sets the JNDI name of the connection factory whose settings are used.
     *
     * @param connectionFactoryLookup one of this adapter's factories, or null
     */
    public void setConnectionFactoryLookup(String connectionFactoryLookup) {
        this.connectionFactoryLookup = connectionFactoryLookup;
    }

    /**
     * Returns the selector.
     *
     * @return the setting
     */
    public String getMessageSelector() {
        return messageSelector;
    }

    /**
     * Sets the selector.
     *
     * @param messageSelector a JMS selector, or null
     */
    public void setMessageSelector(String messageSelector) {
        this.messageSelector = messageSelector;
    }

    /**
     * Returns how a delivery outside a transaction is acknowledged.
     *
     * @return the setting
     */
    public String getAcknowledgeMode() {
        return acknowledgeMode;
    }

    /**
     * Sets how a delivery outside a transaction is acknowledged.
     *
     * @param acknowledgeMode Auto-acknowledge or Dups-ok-acknowledge; either is acknowledged at once
     */
    public void setAcknowledgeMode(String acknowledgeMode) {
        this.acknowledgeMode = acknowledgeMode;
    }

    /**
     * Returns whether a topic's subscription is durable.
     *
     * @return the setting
     */
    public String getSubscriptionDurability() {
        return subscriptionDurability;
    }

    /**
     * Sets whether a topic's subscription is durable.
     *
     * @param subscriptionDurability Durable or NonDurable
     */
    public void setSubscriptionDurability(String subscriptionDurability) {
        this.subscriptionDurability = subscriptionDurability;
    }

    /**
     * Returns the name of a topic's subscription.
     *
     * @return the setting
     */
    public String getSubscriptionName() {
        return subscriptionName;
    }

    /**
     * Sets the name of a topic's subscription.
     *
     * @param subscriptionName a name, which all servers that use it share; or null
     */
    public void setSubscriptionName(String subscriptionName) {
        this.subscriptionName = subscriptionName;
    }

    /**
     * Returns how many messages are delivered at once.
     *
     * @return the setting
     */
    public Integer getMaxSessions() {
        return maxSessions;
    }

    /**
     * Sets how many messages are delivered at once.
     *
     * @param maxSessions at least 1; the ConnectionFactory's maxSessions can lower it
     */
    public void setMaxSessions(Integer maxSessions) {
        this.maxSessions = maxSessions;
    }

    @Override
    public ResourceAdapter getResourceAdapter() {
        return adapter;
    }

    @Override
    public void setResourceAdapter(ResourceAdapter resourceAdapter) {
        adapter = (WeirResourceAdapter) resourceAdapter;
    }

    @Override
    public void validate() throws InvalidPropertyException {
        if (destinationName() == null) {
            throw new InvalidPropertyException("A message-driven bean needs destinationLookup or destination");
        }
        if (maxSessions == null || maxSessions < 1) {
            throw new InvalidPropertyException("maxSessions must be at least 1");
        }
        requireOneOf("destinationType", kind(), "queue", "topic");
        requireOneOf("subscriptionDurability", subscriptionDurability, "durable", "nondurable");
        requireOneOf("acknowledgeMode", acknowledgeMode, "auto-acknowledge", "dups-ok-acknowledge");
    }

    private static void requireOneOf(String property, String value, String... allowed) throws InvalidPropertyException {
        if (!isBlank(value) && !Arrays.asList(allowed).contains(value.trim().toLowerCase(Locale.ROOT))) {
            throw new InvalidPropertyException(property + " must be one of " + Arrays.toString(allowed));
        }
    }

    String destinationName() {
        if (!isBlank(destinationLookup)) {
            return destinationLookup.trim();
        }
        return isBlank(destination) ? null : destination.trim();
    }

    /** The last word of {@link #destinationType}, so that a descriptor may name either of JMS's packages. */
    String kind() {
        if (isBlank(destinationType)) {
            return null;
        }
        return destinationType.substring(destinationType.lastIndexOf('.') + 1).trim().toLowerCase(Locale.ROOT);
    }

    boolean isDurable() {
        return !isBlank(subscriptionDurability) && "durable".equalsIgnoreCase(subscriptionDurability.trim());
    }

    /** The first call must come from a thread of the application server's, which alone sees all of its JNDI. */
    WeirConnectionFactory clientFactory() throws NamingException {
        if (lookedUp == null && !isBlank(connectionFactoryLookup)) {
            Object found = InitialContext.doLookup(connectionFactoryLookup.trim());
            if (!(found instanceof PooledConnectionFactory)) {
                throw new NamingException(connectionFactoryLookup + " is no connection factory of Weir's adapter");
            }
            lookedUp = ((PooledConnectionFactory) found).managed();
        }
        return factoryOf(this, lookedUp, adapter);
    }

    static boolean isBlank(String value) {
        return value == null || value.trim().isEmpty();
    }

    @Override
    List<Object> identity() {
        return Arrays.asList(super.identity(), destination, destinationLookup, destinationType, connectionFactoryLookup,
                messageSelector, subscriptionDurability, subscriptionName, maxSessions);
    }
}
