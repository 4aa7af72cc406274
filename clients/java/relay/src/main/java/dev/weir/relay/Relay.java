package dev.weir.relay;

import jakarta.jms.JMSException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import javax.naming.NamingException;

/**
 * Forwards batch after batch, and connects again after a fault.
 *
 * <p>A fault of the target leaves the batch in the source's open transaction. Giving it back would count toward the
 * source's limit on redeliveries, and a target that stayed away would so send good messages to the dead letter queue.
 */
final class Relay {
    private static final long STOP_TIMEOUT_MS = 10_000;
    /** A target that refuses is often only full, and has room again at once. */
    private static final long FIRST_REFUSAL_PAUSE_MS = 10;
    private static final long REFUSAL_PAUSE_MS_MAX = 1000;

    private final Settings settings;
    private final Reporter reporter;
    private final ObjectBodies objects;
    private final CountDownLatch stopping = new CountDownLatch(1);
    private final CountDownLatch hasSource = new CountDownLatch(1);
    private Thread thread;
    private Source source;
    private Target target;
    private List<Parcel> batch = new ArrayList<>();
    private int failures;
    private long activeAtNs = System.nanoTime();

    /** One step at one end. */
    private interface Step {
        void run() throws JMSException, NamingException, Fault, Source.Unfit, InterruptedException;
    }

    Relay(Settings settings) {
        this.settings = settings;
        reporter = new Reporter(settings);
        objects = new ObjectBodies(settings.text("objectClasses"));
    }

    void start() {
        thread = Threads.start("relay", this::run);
        Threads.start("reporter", reporter::run);
        // A factory that has a client id of its own can have only one connection, which must be the one that receives.
        if (settings.text("source.factory") != null && settings.is("source.kind", "Queue")) {
            Threads.start("backlog", () -> {
                hasSource.await();
                Backlog.run(settings, reporter);
            });
        }
    }

    /** Lets the batch that is under way finish. */
    void stop() {
        stopping.countDown();
        try {
            thread.join(STOP_TIMEOUT_MS);
        } catch (InterruptedException interruption) {
            Thread.currentThread().interrupt();
        }
    }

    private void run() throws InterruptedException {
        while (stopping.getCount() > 0) {
            try {
                forwardOneBatch();
            } catch (Fault fault) {
                reporter.set(fault.reason, fault.getMessage());
                close(fault.side);
                stopping.await(pauseMs(fault), TimeUnit.MILLISECONDS);
                failures++;
            } catch (Source.Unfit unfit) {
                // To try again would only use up the message's redeliveries. An edit of the Bridge starts a new relay.
                reporter.set("MessageRefused", unfit.getMessage());
                close(Fault.Side.Source);
                stopping.await();
            }
        }
        close(Fault.Side.Source);
        close(Fault.Side.Target);
    }

    private void forwardOneBatch() throws Fault, Source.Unfit, InterruptedException {
        // The source comes first, so that a subscription collects messages even while the target is away.
        if (source == null) {
            at(Fault.Side.Source, "Unreachable", () -> source = Source.open(settings, objects));
            hasSource.countDown();
        }
        if (target == null) {
            at(Fault.Side.Target, "Unreachable", this::openTarget);
        }
        if (batch.isEmpty()) {
            at(Fault.Side.Target, "Unreachable", target.line()::check);
            at(Fault.Side.Source, "Unreachable", () -> batch = source.receive());
            reporter.count(batch.size(), 0);
        }
        int count = batch.size();
        if (count > 0) {
            at(Fault.Side.Target, "Refusing", () -> target.forward(batch, source));
            batch.clear();
            reporter.count(0, count);
            activeAtNs = System.nanoTime();
        } else {
            probeIfIdle();
        }
        failures = 0;
        String degraded = settings.text("degraded");
        reporter.set(degraded == null ? "Forwarding" : "QualityDegraded", degraded == null ? "" : degraded);
    }

    private void openTarget() throws JMSException, NamingException, InterruptedException {
        Settings end = settings.part("target");
        boolean isProvider = end.text("factory") != null;
        Line line = isProvider ? ProviderLine.open(end)
                : WeirLine.forMessages(settings, end, settings.isOn("deduplicate"));
        try {
            target = isProvider ? new ProviderTarget(line, settings) : new WeirTarget((WeirLine) line, settings);
        } finally {
            if (target == null) {
                line.close();
            }
        }
    }

    private void probeIfIdle() throws Fault, Source.Unfit, InterruptedException {
        long idleMs = settings.number("idleMs");
        if (idleMs > 0 && (System.nanoTime() - activeAtNs) / 1_000_000 >= idleMs) {
            activeAtNs = System.nanoTime();
            at(Fault.Side.Source, "Unreachable", source.line::probe);
            at(Fault.Side.Target, "Unreachable", target.line()::probe);
        }
    }

    /**
     * A jar that is missing or of the wrong API shows as a LinkageError, and belongs in the Bridge's status like any
     * other fault.
     */
    private static void at(Fault.Side side, String otherwise, Step step) throws Fault, Source.Unfit, InterruptedException {
        try {
            step.run();
        } catch (JMSException | NamingException | RuntimeException | LinkageError failure) {
            throw Fault.of(side, otherwise, failure);
        }
    }

    private void close(Fault.Side side) {
        if (side == Fault.Side.Source && source != null) {
            source.close();
            source = null;
            batch.clear();
            reporter.count(0, 0);
        } else if (side == Fault.Side.Target && target != null) {
            target.line().close();
            target = null;
        }
    }

    private long pauseMs(Fault fault) {
        if ("TargetRefusing".equals(fault.reason)) {
            return Math.min(FIRST_REFUSAL_PAUSE_MS << Math.min(failures, 10), REFUSAL_PAUSE_MS_MAX);
        }
        Settings reconnect = settings.part("reconnect");
        long delayMs = reconnect.number("minimumMs") + failures * reconnect.number("increaseMs");
        return Math.min(delayMs, reconnect.number("maximumMs"));
    }
}
