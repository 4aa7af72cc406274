package dev.weir.jms.harness;

import java.time.Duration;
import org.awaitility.Awaitility;
import org.awaitility.core.ThrowingRunnable;

/** Waits for conditions. */
public final class Waiting {
    /** Long enough for a loaded machine. Only a failing test waits this long. */
    public static final Duration PATIENCE = Duration.ofSeconds(Long.getLong("weir.patienceSeconds", 30));

    private Waiting() {}

    public static void eventually(ThrowingRunnable assertion) {
        Awaitility.await()
                .pollInSameThread()
                .pollDelay(Duration.ZERO)
                .pollInterval(Duration.ofMillis(25))
                .atMost(PATIENCE)
                .untilAsserted(assertion);
    }
}
