package dev.weir.jms.harness;

import static dev.weir.jms.harness.Waiting.PATIENCE;
import static dev.weir.jms.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;

/** A process that a test started, with its output in a file. Closing it sends SIGKILL. */
public final class Child implements AutoCloseable {
    private final Process process;
    private final Path outputFile;

    public Child(Path folder, ProcessBuilder command) throws IOException {
        outputFile = Files.createTempFile(folder, "output", ".log");
        process = command.redirectErrorStream(true).redirectOutput(outputFile.toFile()).start();
    }

    /** A setting that tests/jms/run provides. */
    public static String environment(String name) {
        String value = System.getenv(name);
        assertThat(value).as("$%s, which tests/jms/run sets", name).isNotEmpty();
        return value;
    }

    public String output() throws IOException {
        return new String(Files.readAllBytes(outputFile), StandardCharsets.UTF_8);
    }

    public void tell(String line) throws IOException {
        process.getOutputStream().write((line + "\n").getBytes(StandardCharsets.UTF_8));
        process.getOutputStream().flush();
    }

    public void awaitOutput(String regex) {
        eventually(() -> {
            if (!process.isAlive()) {
                throw new IllegalStateException("exited with " + process.exitValue() + ":\n" + output());
            }
            assertThat(output()).containsPattern(regex);
        });
    }

    public void awaitSuccess() throws IOException, InterruptedException {
        boolean exited = process.waitFor(PATIENCE.toMillis(), TimeUnit.MILLISECONDS);
        assertThat(exited).as("exit of the process that wrote:%n%s", output()).isTrue();
        assertThat(process.exitValue()).as("exit code of the process that wrote:%n%s", output()).isZero();
    }

    public void terminate() {
        process.destroy();
    }

    public boolean isAlive() {
        return process.isAlive();
    }

    @Override
    public void close() {
        process.destroyForcibly().onExit().join();
    }
}
