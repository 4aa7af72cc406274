package dev.weir.jms.harness;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;

/** The processes of a broker with members or replicas, which a Python module of another suite runs. */
public final class Pods implements AutoCloseable {
    private static final Pattern READY = Pattern.compile("ready (.+)\n");

    private final Child module;

    public Pods(Path folder, String name) throws IOException {
        module = new Child(folder, new ProcessBuilder("../harness/python", "-m", name, folder.toString()));
    }

    /** Waits until they serve. */
    public List<String> urls() throws IOException {
        module.awaitOutput(READY.pattern());
        return List.of(READY.matcher(module.output()).results().findFirst().orElseThrow().group(1).split(" "));
    }

    /** Gives the module a line, and waits until it has acted and repeats it. */
    public void ask(String line) throws IOException {
        module.tell(line);
        module.awaitOutput(Pattern.quote(line));
    }

    @Override
    public void close() throws IOException {
        module.terminate();
        try {
            module.awaitSuccess();
        } catch (InterruptedException interruption) {
            Thread.currentThread().interrupt();
            throw new IOException(interruption);
        }
    }
}
