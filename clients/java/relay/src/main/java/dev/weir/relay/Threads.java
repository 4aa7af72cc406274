package dev.weir.relay;

/** Starts the relay's own threads, as opposed to those of a provider. */
final class Threads {
    static final String PREFIX = "weir-";

    /** Work that runs until the process ends. */
    interface Loop {
        void run() throws InterruptedException;
    }

    private Threads() {}

    static Thread start(String name, Loop loop) {
        Thread thread = new Thread(() -> {
            try {
                loop.run();
            } catch (InterruptedException interruption) {
                throw new IllegalStateException("Nothing interrupts the relay's threads", interruption);
            }
        }, PREFIX + name);
        thread.start();
        return thread;
    }
}
