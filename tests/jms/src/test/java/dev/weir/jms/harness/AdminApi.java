package dev.weir.jms.harness;

import static dev.weir.jms.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.InputStream;
import java.net.Proxy;
import java.net.URI;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.stream.Collectors;

/** Reads a broker's admin API, anonymously. */
public final class AdminApi {
    private static final ObjectMapper JSON = new ObjectMapper();

    private final String authority;

    AdminApi(String authority) {
        this.authority = authority;
    }

    public String url() {
        return "http://" + authority;
    }

    public JsonNode transactions() throws IOException {
        return get("/v1/transactions").required("items");
    }

    public long revision() throws IOException {
        return get("/v1/revision").required("revision").asLong();
    }

    public JsonNode status() throws IOException {
        return get("/v1/status");
    }

    /** The destination's status, or null if there is no such destination. */
    public JsonNode destination(String address) throws IOException {
        return status().required("destinations").valueStream()
                .filter(destination -> destination.required("address").asText().equals(address))
                .findFirst()
                .orElse(null);
    }

    /** {@code parameters} are the query's further names and values, in turn. */
    public List<JsonNode> messages(String address, String... parameters) throws IOException {
        StringBuilder path = new StringBuilder("/v1/messages?address=").append(encode(address));
        for (int at = 0; at < parameters.length; at += 2) {
            path.append('&').append(parameters[at]).append('=').append(encode(parameters[at + 1]));
        }
        return get(path.toString()).required("messages").valueStream().toList();
    }

    /** Waits until the messages have these states: one string for each, with its states in alphabetical order. */
    public void awaitStates(String address, String... expected) {
        eventually(() -> assertThat(messages(address)).map(AdminApi::states).containsExactlyInAnyOrder(expected));
    }

    public void awaitStored(String address, long messages) {
        awaitFigure(address, "/stored/messages", messages);
    }

    /** Waits for the figure at a JSON pointer in the destination's status. */
    public void awaitFigure(String address, String pointer, long expected) {
        eventually(() -> {
            JsonNode status = destination(address);
            assertThat(status.requiredAt(pointer).asLong()).as("%s in %s", pointer, status).isEqualTo(expected);
        });
    }

    public static String states(JsonNode message) {
        return message.required("states").valueStream().map(JsonNode::asText).sorted().collect(Collectors.joining(" "));
    }

    private JsonNode get(String path) throws IOException {
        try (InputStream body = URI.create("http://" + authority + path).toURL().openConnection(Proxy.NO_PROXY)
                .getInputStream()) {
            return JSON.readTree(body);
        }
    }

    private static String encode(String text) {
        return URLEncoder.encode(text, StandardCharsets.UTF_8);
    }
}
