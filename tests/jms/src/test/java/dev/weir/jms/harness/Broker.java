package dev.weir.jms.harness;

import static dev.weir.jms.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;

/** {@code weir run} on loopback. It keeps its data through a restart, but gets new ports. */
public final class Broker implements AutoCloseable {
    private static final Pattern READY = Pattern.compile("weir: ready amqp=\\S+:(\\d+) admin=(\\S+) metrics=");
    private static final String ANY_PORT = "127.0.0.1:0";

    private final Path folder;
    private final Path manifest;
    private Child process;
    private volatile int port;
    private AdminApi admin;

    /** Without a Broker among the resources, it adds one that allows anonymous clients. */
    public Broker(Path folder, String... resources) throws IOException {
        this.folder = folder;
        manifest = folder.resolve("weir.yaml");
        write(resources);
    }

    public void start() throws IOException {
        process = new Child(folder, new ProcessBuilder(
                Path.of(Child.environment("WEIR_BIN"), "weir").toString(), "run",
                "-f", manifest.toString(), "--data", folder.resolve("data").toString(),
                "--amqp", ANY_PORT, "--admin", ANY_PORT, "--metrics", ANY_PORT));
        process.awaitOutput(READY.pattern());
        MatchResult ready = READY.matcher(process.output()).results().findFirst().orElseThrow();
        port = Integer.parseInt(ready.group(1));
        admin = new AdminApi(ready.group(2));
    }

    /** Replaces the resources, and returns once the new ones are in force. */
    public void apply(String... resources) throws IOException {
        long before = admin.revision();
        write(resources);
        eventually(() -> assertThat(admin.revision()).isGreaterThan(before));
    }

    public void stop() throws IOException, InterruptedException {
        port = 0;
        process.terminate();
        process.awaitSuccess();
    }

    public void kill() {
        port = 0;
        process.close();
    }

    public void crashAndRestart() throws IOException {
        kill();
        start();
    }

    /** The AMQP port, or 0 while the broker is down. */
    public int port() {
        return port;
    }

    public String url() {
        return "amqp://127.0.0.1:" + port;
    }

    public AdminApi admin() {
        return admin;
    }

    public String log() throws IOException {
        return process == null ? "" : process.output();
    }

    /** Fails if the broker has died or panicked. */
    @Override
    public void close() throws IOException {
        if (process != null) {
            boolean died = port != 0 && !process.isAlive();
            kill();
            assertThat(died).as("death of the broker that wrote:%n%s", log()).isFalse();
            assertThat(log()).doesNotContain("panicked");
        }
    }

    private void write(String... resources) throws IOException {
        String text = String.join("", resources);
        if (!text.contains("kind: Broker\n")) {
            text = Manifests.broker("allowAnonymous: true") + text;
        }
        Files.move(Files.writeString(folder.resolve("next"), text), manifest, StandardCopyOption.ATOMIC_MOVE);
    }
}
