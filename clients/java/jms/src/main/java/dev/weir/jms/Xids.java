package dev.weir.jms;

import java.util.Arrays;
import javax.transaction.xa.XAException;
import javax.transaction.xa.Xid;

/** Xids as the broker writes them: the format id in decimal and the two parts in hexadecimal, with colons between. */
final class Xids {
    private static final int HEXADECIMAL = 16;

    private Xids() {}

    static String encode(Xid xid) throws XAException {
        byte[] global = xid == null ? null : xid.getGlobalTransactionId();
        byte[] qualifier = xid == null ? null : xid.getBranchQualifier();
        if (global == null || xid.getFormatId() == -1 || global.length == 0 || global.length > Xid.MAXGTRIDSIZE
                || (qualifier != null && qualifier.length > Xid.MAXBQUALSIZE)) {
            throw XaErrors.of(XAException.XAER_INVAL, "The Xid is null, or has a part that is too short or too long");
        }
        return xid.getFormatId() + ":" + hexadecimal(global) + ":" + (qualifier == null ? "" : hexadecimal(qualifier));
    }

    static Xid decode(String text) {
        String[] parts = text.split(":", -1);
        return new Recovered(text, Integer.parseInt(parts[0]), bytes(parts[1]), bytes(parts[2]));
    }

    private static String hexadecimal(byte[] bytes) {
        StringBuilder digits = new StringBuilder(2 * bytes.length);
        for (byte each : bytes) {
            int value = Byte.toUnsignedInt(each);
            digits.append(Character.forDigit(value / HEXADECIMAL, HEXADECIMAL));
            digits.append(Character.forDigit(value % HEXADECIMAL, HEXADECIMAL));
        }
        return digits.toString();
    }

    private static byte[] bytes(String digits) {
        byte[] bytes = new byte[digits.length() / 2];
        for (int at = 0; at < bytes.length; at++) {
            bytes[at] = (byte) Integer.parseInt(digits.substring(2 * at, 2 * at + 2), HEXADECIMAL);
        }
        return bytes;
    }

    private static final class Recovered implements Xid {
        private final String text;
        private final int formatId;
        private final byte[] global;
        private final byte[] qualifier;

        Recovered(String text, int formatId, byte[] global, byte[] qualifier) {
            this.text = text;
            this.formatId = formatId;
            this.global = global;
            this.qualifier = qualifier;
        }

        @Override
        public int getFormatId() {
            return formatId;
        }

        @Override
        public byte[] getGlobalTransactionId() {
            return global.clone();
        }

        @Override
        public byte[] getBranchQualifier() {
            return qualifier.clone();
        }

        @Override
        public boolean equals(Object other) {
            if (!(other instanceof Xid)) {
                return false;
            }
            Xid that = (Xid) other;
            return formatId == that.getFormatId() && Arrays.equals(global, that.getGlobalTransactionId())
                    && Arrays.equals(qualifier, that.getBranchQualifier());
        }

        @Override
        public int hashCode() {
            return text.hashCode();
        }

        @Override
        public String toString() {
            return text;
        }
    }
}
