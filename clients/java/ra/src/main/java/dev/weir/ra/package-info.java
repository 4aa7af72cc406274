/**
 * Weir's resource adapter: pooled outbound connections and message-driven beans, both with XA.
 *
 * <p>An application server makes these classes by the names in {@code ra.xml}. Applications see only JMS.
 */
package dev.weir.ra;
