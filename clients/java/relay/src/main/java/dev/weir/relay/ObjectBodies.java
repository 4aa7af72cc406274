package dev.weir.relay;

import jakarta.jms.JMSException;
import jakarta.jms.MessageFormatException;
import jakarta.jms.ObjectMessage;
import java.io.ObjectInputFilter;
import java.io.Serializable;

/**
 * Reads the bodies of ObjectMessages. JMS can copy one only by deserialising it, which runs code that its sender has
 * chosen. So that happens only for the classes that the Bridge lists.
 */
final class ObjectBodies {
    private static final String ALWAYS = "maxdepth=100;java.lang.*;java.math.*;java.time.*;java.util.*;";

    private final boolean isAllowed;
    /** A provider may deserialise objects of its own at other times, and must not be kept from that. */
    private final ThreadLocal<Boolean> isReading = ThreadLocal.withInitial(() -> false);

    /** A process can make only one of these. {@code classes} has a semicolon between each two patterns. */
    ObjectBodies(String classes) {
        isAllowed = !classes.isEmpty();
        if (isAllowed) {
            ObjectInputFilter listed = ObjectInputFilter.Config.createFilter(ALWAYS + classes + ";!*");
            ObjectInputFilter.Config.setSerialFilter(
                    info -> isReading.get() ? listed.checkInput(info) : ObjectInputFilter.Status.UNDECIDED);
        }
    }

    Serializable read(ObjectMessage message) throws JMSException {
        if (!isAllowed) {
            throw new MessageFormatException("it is an ObjectMessage, and relay.objectClasses lists no classes");
        }
        isReading.set(true);
        try {
            return message.getObject();
        } catch (JMSException failure) {
            throw new MessageFormatException(
                    "its object's classes must be in relay.objectClasses and in the jars: " + Fault.describe(failure));
        } finally {
            isReading.set(false);
        }
    }
}
