package dev.weir.relay;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.UUID;

/**
 * The messages that a provider has stored and that the source may yet deliver again, batch by batch.
 *
 * <p>Its bytes are a version, and then for each batch from the oldest: how many messages have come after it, the number
 * of its own, and their identities.
 */
final class State {
    private static final byte VERSION = 1;
    /**
     * A relay that has started anew cannot know whether the source committed. It remembers a batch until this many more
     * have come.
     */
    private static final int REMEMBERED = 20_000;

    private final List<Batch> batches = new ArrayList<>();

    private static final class Batch {
        final Set<UUID> identities = new HashSet<>();
        int later;
    }

    static State of(byte[] bytes) {
        ByteBuffer input = ByteBuffer.wrap(bytes);
        if (input.get() != VERSION) {
            throw new IllegalArgumentException("The state message was written by a later release");
        }
        State state = new State();
        while (input.hasRemaining()) {
            Batch batch = new Batch();
            batch.later = input.getInt();
            for (int left = input.getInt(); left > 0; left--) {
                batch.identities.add(new UUID(input.getLong(), input.getLong()));
            }
            state.batches.add(batch);
        }
        return state;
    }

    byte[] toBytes() {
        ByteBuffer output =
                ByteBuffer.allocate(1 + batches.stream().mapToInt(batch -> 8 + 16 * batch.identities.size()).sum());
        output.put(VERSION);
        for (Batch batch : batches) {
            output.putInt(batch.later).putInt(batch.identities.size());
            for (UUID identity : batch.identities) {
                output.putLong(identity.getMostSignificantBits()).putLong(identity.getLeastSignificantBits());
            }
        }
        return output.array();
    }

    boolean has(UUID identity) {
        return batches.stream().anyMatch(batch -> batch.identities.contains(identity));
    }

    /** Adds a batch. {@code committed} are messages that the source will surely not deliver again. */
    void add(Set<UUID> identities, Set<UUID> committed) {
        int fresh = (int) identities.stream().filter(identity -> !has(identity)).count();
        for (Batch earlier : batches) {
            earlier.identities.removeAll(committed);
            earlier.identities.removeAll(identities);
            earlier.later += fresh;
        }
        batches.removeIf(earlier -> earlier.identities.isEmpty() || earlier.later > REMEMBERED);
        Batch batch = new Batch();
        batch.identities.addAll(identities);
        batches.add(batch);
    }
}
