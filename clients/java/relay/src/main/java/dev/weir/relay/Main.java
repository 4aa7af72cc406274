package dev.weir.relay;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.Writer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;

/** Runs one relay. The argument is the file of its settings, or {@code -} to read them from standard input. */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) throws IOException {
        if (arguments.length != 1) {
            System.err.println("usage: dev.weir.relay.Main SETTINGS_FILE. The operator and `weir run` start this for you.");
            System.exit(2);
        }
        System.getProperties().putIfAbsent("org.slf4j.simpleLogger.showDateTime", "true");
        System.getProperties().putIfAbsent("org.slf4j.simpleLogger.dateTimeFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX");
        // The relay says itself what has failed, and only once.
        System.getProperties().putIfAbsent("org.slf4j.simpleLogger.log.org.apache.qpid", "off");
        // A thread that has died may have left the others waiting, and a new process is always safe.
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            if (thread.getName().startsWith(Threads.PREFIX)) {
                Runtime.getRuntime().halt(1);
            }
        });

        boolean isChild = "-".equals(arguments[0]);
        BufferedReader input = isChild
                ? new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))
                : Files.newBufferedReader(Path.of(arguments[0]));
        Settings settings = Settings.parse(input.readLine());
        RedactedLog.install(settings);
        Relay relay = new Relay(settings);
        Runtime.getRuntime().addShutdownHook(new Thread(relay::stop));
        relay.start();
        if (isChild) {
            // The parent closes the pipe to stop the relay, and so does its death.
            input.transferTo(Writer.nullWriter());
            System.exit(0);
        }
    }
}
