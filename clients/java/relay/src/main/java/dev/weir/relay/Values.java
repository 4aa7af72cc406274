package dev.weir.relay;

import jakarta.jms.MessageFormatException;
import java.util.Base64;
import java.util.Collection;
import java.util.Date;
import java.util.Map;
import org.apache.qpid.proton.amqp.Binary;
import org.apache.qpid.proton.amqp.UnsignedByte;
import org.apache.qpid.proton.amqp.UnsignedInteger;
import org.apache.qpid.proton.amqp.UnsignedShort;

/** Gives the values of AMQP clients the nearest types that JMS has. */
final class Values {
    private Values() {}

    /** For an entry of a MapMessage or an item of a StreamMessage. */
    static Object ofBody(Object value) throws MessageFormatException {
        if (value instanceof Map || value instanceof Collection || value instanceof Object[]) {
            throw new MessageFormatException("its body has a list or a map inside another, which JMS cannot carry");
        }
        return value instanceof byte[] || value instanceof Character ? value : ofProperty(value);
    }

    static Object ofProperty(Object value) {
        boolean isWhole =
                value instanceof Byte || value instanceof Short || value instanceof Integer || value instanceof Long;
        if (value == null || isWhole || value instanceof Boolean || value instanceof Float || value instanceof Double) {
            return value;
        }
        if (value instanceof UnsignedByte || value instanceof UnsignedShort || value instanceof UnsignedInteger) {
            return ((Number) value).longValue();
        }
        if (value instanceof Date) {
            return ((Date) value).getTime();
        }
        if (value instanceof Binary) {
            Binary binary = (Binary) value;
            byte[] bytes = new byte[binary.getLength()];
            binary.asByteBuffer().get(bytes);
            return Base64.getEncoder().encodeToString(bytes);
        }
        return value instanceof byte[] ? Base64.getEncoder().encodeToString((byte[]) value) : value.toString();
    }
}
