package dev.weir.jms;

import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.Queue;
import jakarta.jms.Topic;

/** JMS has connections and sessions for queues alone and for topics alone, which must refuse the other kind. */
enum Domain {
    ANY,
    QUEUES,
    TOPICS;

    void require(Domain needed) throws IllegalStateException {
        if (this != ANY && needed != ANY && this != needed) {
            throw new IllegalStateException(this == QUEUES
                    ? "A QueueConnection or a QueueSession cannot use topics"
                    : "A TopicConnection or a TopicSession cannot use queues");
        }
    }

    static Domain of(Destination destination) {
        if (destination instanceof Queue) {
            return QUEUES;
        }
        return destination instanceof Topic ? TOPICS : ANY;
    }
}
