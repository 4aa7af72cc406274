/**
 * The relay moves the messages of one Bridge between Weir and a JMS provider, or between two destinations of a
 * provider.
 *
 * <p>{@link dev.weir.relay.Relay} takes a batch from its source in a transaction, has its target store that, and then
 * commits at the source. After a crash the source gives the batch again, and the target knows which of its messages it
 * has. Toward a provider the relay uses nothing but JMS 1.1.
 */
package dev.weir.relay;
