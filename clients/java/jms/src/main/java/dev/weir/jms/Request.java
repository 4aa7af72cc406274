package dev.weir.jms;

import java.util.LinkedHashMap;
import java.util.Map;

/** Something that is asked of the broker, as the application properties of a message. */
final class Request {
    private final Map<String, Object> properties = new LinkedHashMap<>();

    Request(String name) {
        properties.put("request", name);
    }

    Request with(String name, Object value) {
        properties.put(name, value);
        return this;
    }

    Map<String, Object> properties() {
        return properties;
    }
}
