package dev.weir.relay;

import dev.weir.jms.WeirConnectionFactory;
import java.util.function.Consumer;
import org.apache.qpid.jms.message.facade.JmsMessageFacade;
import org.apache.qpid.jms.tracing.JmsTracer;
import org.apache.qpid.jms.tracing.TraceableMessage;

/**
 * Reaches the parts of a Weir message that JMS hides or overwrites: its delivery tag, and on a send its id, timestamp
 * and user. A tracer is the one hook that Qpid JMS has for that. It runs on the thread that sends or receives.
 */
final class Envelopes implements JmsTracer {
    private Consumer<JmsMessageFacade> beforeSend;
    private byte[] lastTag;

    /** Has the next message that is sent changed, after JMS has set its headers. */
    void changeNext(Consumer<JmsMessageFacade> change) {
        beforeSend = change;
    }

    /** The delivery tag of the message that was last received. */
    byte[] lastTag() {
        return lastTag;
    }

    @Override
    public void initSend(TraceableMessage message, String address) {
        if (beforeSend != null) {
            beforeSend.accept((JmsMessageFacade) message);
            beforeSend = null;
        }
    }

    @Override
    public void syncReceive(TraceableMessage message, String address, DeliveryOutcome outcome) {
        lastTag = (byte[]) message.getTracingContext(WeirConnectionFactory.DELIVERY_TAG);
    }

    @Override
    public void completeSend(TraceableMessage message, String outcome) {}

    @Override
    public void asyncDeliveryInit(TraceableMessage message, String address) {}

    @Override
    public void asyncDeliveryComplete(TraceableMessage message, DeliveryOutcome outcome, Throwable throwable) {}

    @Override
    public void close() {}
}
