package dev.weir.jms.harness;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.IntSupplier;

/** Stands in for a Service: one lasting port in front of a broker whose own port changes. It can cut connections. */
public final class Relay implements AutoCloseable {
    private static final String HOST = "127.0.0.1";
    private static final int BUFFER_BYTES = 16 << 10;

    private final ServerSocket listener = new ServerSocket(0, 50, InetAddress.getByName(HOST));
    private final Set<Socket> clients = ConcurrentHashMap.newKeySet();
    /** The clients that get nothing more from the broker. */
    private final Set<Socket> unanswered = ConcurrentHashMap.newKeySet();
    /** The clients whose end the broker is not told of. */
    private final Set<Socket> vanished = ConcurrentHashMap.newKeySet();
    private final Set<String> tripwires = ConcurrentHashMap.newKeySet();

    /** While {@code target} gives 0, the relay hangs up on whoever connects. */
    public Relay(IntSupplier target) throws IOException {
        untilDisconnected(() -> {
            while (true) {
                Socket client = listener.accept();
                clients.add(client);
                untilDisconnected(() -> forward(client, target.getAsInt()));
            }
        });
    }

    public String url() {
        return "amqp://" + HOST + ":" + listener.getLocalPort();
    }

    public void cut() throws IOException {
        for (Socket client : Set.copyOf(clients)) {
            clients.remove(client);
            client.close();
        }
    }

    @Override
    public void close() throws IOException {
        listener.close();
        cut();
    }

    /** Cuts the next connection whose client writes this text. */
    public void cutOnceAt(String text) {
        tripwires.add(text);
    }

    /** Drops what the broker sends on the connections that are open now. */
    public void loseAnswers() {
        unanswered.addAll(clients);
    }

    /** Hangs up on the clients, and leaves their connections to the broker open and silent. */
    public void cutClientsOnly() throws IOException {
        loseAnswers();
        vanished.addAll(clients);
        cut();
    }

    private void forward(Socket client, int port) throws IOException {
        try (client) {
            if (port == 0) {
                return;
            }
            Socket server = new Socket(HOST, port);
            client.setTcpNoDelay(true);
            server.setTcpNoDelay(true);
            untilDisconnected(() -> answer(server, client));
            try {
                ask(client, server);
            } finally {
                if (!vanished.contains(client)) {
                    server.close();
                }
            }
        }
    }

    private void ask(Socket client, Socket server) throws IOException {
        byte[] buffer = new byte[BUFFER_BYTES];
        for (int length; (length = client.getInputStream().read(buffer)) >= 0; ) {
            if (tripwires.removeIf(new String(buffer, 0, length, StandardCharsets.ISO_8859_1)::contains)) {
                return;
            }
            server.getOutputStream().write(buffer, 0, length);
        }
    }

    private void answer(Socket server, Socket client) throws IOException {
        try (server; client) {
            byte[] buffer = new byte[BUFFER_BYTES];
            for (int length; (length = server.getInputStream().read(buffer)) >= 0; ) {
                if (!unanswered.contains(client)) {
                    client.getOutputStream().write(buffer, 0, length);
                }
            }
        }
    }

    private interface SocketWork {
        void run() throws IOException;
    }

    private static void untilDisconnected(SocketWork work) {
        Thread thread = new Thread(() -> {
            try {
                work.run();
            } catch (IOException disconnected) {
                // Both ends see their sockets close, which is all that a relay has to say.
            }
        });
        thread.setDaemon(true);
        thread.start();
    }
}
