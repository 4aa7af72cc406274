package dev.weir.relay;

import java.io.ByteArrayOutputStream;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;

/** Takes the secrets out of each line that is printed, since a provider's client logs what it likes. */
final class RedactedLog extends OutputStream {
    private final PrintStream output = System.err;
    private final ByteArrayOutputStream line = new ByteArrayOutputStream();
    private final Settings settings;

    private RedactedLog(Settings settings) {
        this.settings = settings;
    }

    static void install(Settings settings) {
        PrintStream redacted = new PrintStream(new RedactedLog(settings), true, StandardCharsets.UTF_8);
        System.setOut(redacted);
        System.setErr(redacted);
    }

    @Override
    public void write(int next) {
        line.write(next);
        if (next == '\n') {
            output.print(settings.withoutSecrets(line.toString(StandardCharsets.UTF_8)));
            line.reset();
        }
    }
}
