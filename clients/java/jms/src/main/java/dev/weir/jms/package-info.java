/**
 * Weir's JMS client: Qpid JMS with XA, JNDI and safe defaults.
 *
 * <p>Start with {@link dev.weir.jms.WeirConnectionFactory}, or with {@link dev.weir.jms.WeirInitialContextFactory} to
 * look things up. All AMQP is Qpid JMS's, whose classes are extended here and not changed.
 */
package dev.weir.jms;
