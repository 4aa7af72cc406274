package dev.weir.jms.interop;

import dev.weir.jms.harness.Child;
import java.io.IOException;
import java.nio.file.Path;

/** Starts the other clients' programs, which are under peers/. */
record Peers(Path folder, int port) {
    Child proton(String script) throws IOException {
        return start("../harness/python", "peers/" + script);
    }

    Child rhea(String script) throws IOException {
        return start("node", "peers/" + script);
    }

    Child goAmqp(String scenario) throws IOException {
        return start(Child.environment("WEIR_GO_PEER"), scenario);
    }

    static void finish(Child peer) throws IOException, InterruptedException {
        try (peer) {
            peer.awaitSuccess();
        }
    }

    private Child start(String program, String argument) throws IOException {
        return new Child(folder, new ProcessBuilder(program, argument, Integer.toString(port)));
    }
}
