package dev.weir.relay;

import jakarta.jms.JMSException;
import java.util.List;

/** Stores batches. */
interface Target {
    Line line();

    /**
     * Stores the batch and commits at the source, in the order that the quality of service needs. After a failure of
     * the target it is called again with the same batch, on a new connection, unless it has emptied the list.
     */
    void forward(List<Parcel> batch, Source source) throws JMSException, Fault, InterruptedException;
}
