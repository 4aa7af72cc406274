package dev.weir.relay;

import jakarta.jms.BytesMessage;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Collectors;

/**
 * Keeps the {@link State} as one message at the provider. The transaction that sends a batch also takes that message
 * and puts back one that lists the batch, so the two cannot disagree. A second relay could not get the message
 * meanwhile.
 */
final class StateQueue {
    private static final String ID = "weir_relay_state";
    private static final long TAKE_TIMEOUT_MS = 5000;
    private static final long NOTE_POLL_MS = 20;

    private final Session session;
    private final MessageProducer producer;
    private final MessageConsumer consumer;
    private final String name;
    /** It tells this relay's message from those of other bridges. */
    private final String id;
    private Set<UUID> lastBatch = Set.of();
    private Set<UUID> committed = Set.of();

    StateQueue(Session session, Destination queue, Settings settings) throws JMSException, InterruptedException {
        this.session = session;
        name = settings.text("target.stateQueue");
        producer = session.createProducer(queue);
        try (WeirLine broker = WeirLine.forRequests(settings)) {
            id = findOrCreate(broker);
        }
        consumer = session.createConsumer(queue, ID + " = '" + id + "'");
    }

    /** The first message is committed before the broker notes its id, so an id that is noted always has a message. */
    private String findOrCreate(WeirLine broker) throws JMSException, InterruptedException {
        String target = Digests.of(name.getBytes(StandardCharsets.UTF_8)).toString();
        List<String> noted = broker.ask("relay-state", Map.of("target", target));
        if (!noted.isEmpty()) {
            return noted.get(0);
        }
        String offered = UUID.randomUUID().toString();
        send(new State(), offered);
        session.commit();
        while (noted.isEmpty()) {
            Thread.sleep(NOTE_POLL_MS);
            noted = broker.ask("relay-state", Map.of("target", target, "id", offered));
        }
        return noted.get(0);
    }

    State take() throws JMSException, Fault {
        BytesMessage message = (BytesMessage) consumer.receive(TAKE_TIMEOUT_MS);
        if (message == null) {
            throw new Fault(Fault.Side.Target, "StateUnavailable", "the bridge's message is not in " + name
                    + ". An earlier relay may still hold it. If it is gone for good, delete the Bridge and apply it again");
        }
        byte[] bytes = new byte[Math.toIntExact(message.getBodyLength())];
        message.readBytes(bytes);
        State state = State.of(bytes);
        if (!message.getJMSRedelivered()) {
            return state;
        }
        // Each refused batch gives this message back, and a provider dead-letters one that comes back too often.
        send(state, id);
        session.commit();
        return take();
    }

    void put(State state, List<Parcel> batch) throws JMSException {
        lastBatch = batch.stream().map(parcel -> parcel.identity).collect(Collectors.toSet());
        state.add(lastBatch, committed);
        send(state, id);
    }

    void handleSourceCommitted() {
        committed = lastBatch;
    }

    private void send(State state, String stateId) throws JMSException {
        BytesMessage message = session.createBytesMessage();
        message.writeBytes(state.toBytes());
        message.setStringProperty(ID, stateId);
        producer.send(message, DeliveryMode.PERSISTENT, Message.DEFAULT_PRIORITY, 0);
    }
}
