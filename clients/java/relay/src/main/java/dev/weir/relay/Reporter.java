package dev.weir.relay;

import jakarta.jms.JMSException;
import java.util.Map;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Tells the broker how the relay is doing, each second and at each change. The broker makes the Bridge's status of that. */
final class Reporter {
    private static final Logger LOG = LoggerFactory.getLogger(Reporter.class);
    private static final long INTERVAL_MS = 1000;
    /** A request has to fit in 4 KiB. */
    private static final int MESSAGE_CHARACTERS_MAX = 1000;

    private final Settings settings;
    private String reason = "Connecting";
    private String message = "";
    private boolean hasChanged;
    private long forwarded;
    private long held;
    private long backlog;

    Reporter(Settings settings) {
        this.settings = settings;
    }

    synchronized void set(String nextReason, String text) {
        String clean = settings.withoutSecrets(text);
        String nextMessage = clean.substring(0, Math.min(clean.length(), MESSAGE_CHARACTERS_MAX));
        if (!reason.equals(nextReason) || !message.equals(nextMessage)) {
            LOG.info("Bridge {}: {} {}", settings.text("bridge"), nextReason, nextMessage.replaceAll("\\p{Cntrl}", " "));
            hasChanged |= !reason.equals(nextReason);
            reason = nextReason;
            message = nextMessage;
            notifyAll();
        }
    }

    synchronized void count(long nowHeld, long moreForwarded) {
        held = nowHeld;
        forwarded += moreForwarded;
    }

    synchronized void setBacklog(long messages) {
        backlog = messages;
    }

    private synchronized Map<String, Object> report() {
        hasChanged = false;
        // Some providers let a browser see the messages that a consumer has, and some do not.
        return Map.of("reason", reason, "message", message, "forwarded", forwarded, "lag", Math.max(held, backlog));
    }

    private synchronized void awaitChange() throws InterruptedException {
        if (!hasChanged) {
            wait(INTERVAL_MS);
        }
    }

    void run() throws InterruptedException {
        String lastFailure = null;
        while (true) {
            try (WeirLine broker = WeirLine.forRequests(settings)) {
                while (true) {
                    broker.ask("relay-report", report());
                    lastFailure = null;
                    awaitChange();
                }
            } catch (JMSException failure) {
                String text = settings.withoutSecrets(Fault.describe(failure));
                if (!text.equals(lastFailure)) {
                    LOG.warn("Bridge {}: cannot report to its broker: {}", settings.text("bridge"), text);
                }
                lastFailure = text;
                Thread.sleep(INTERVAL_MS);
            }
        }
    }
}
