package dev.weir.jms.harness;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.IntSupplier;

/** Stands in for a Service: one lasting port in front of a broker whose own port changes. It can cut connections. */
public final class Relay implements AutoCloseable {
    private static final String HOST = "127.0.0.1";

    private final ServerSocket listener = new ServerSocket(0, 50, InetAddress.getByName(HOST));
    private final Set<Socket> clients = ConcurrentHashMap.newKeySet();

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

    private static void forward(Socket client, int port) throws IOException {
        try (client) {
            if (port != 0) {
                Socket server = new Socket(HOST, port);
                untilDisconnected(() -> copy(server, client));
                copy(client, server);
            }
        }
    }

    private static void copy(Socket from, Socket to) throws IOException {
        try (from; to) {
            to.setTcpNoDelay(true);
            from.getInputStream().transferTo(to.getOutputStream());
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
