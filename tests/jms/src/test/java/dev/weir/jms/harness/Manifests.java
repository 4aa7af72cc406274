package dev.weir.jms.harness;

/** Resources as YAML documents. Each {@code spec} is the inside of a flow mapping, as in {@code "order: Arrival"}. */
public final class Manifests {
    private Manifests() {}

    public static String broker(String spec) {
        return resource("Broker", "main", spec);
    }

    public static String queue(String name) {
        return queue(name, "");
    }

    public static String queue(String name, String spec) {
        return attached("Queue", name, spec);
    }

    public static String topic(String name) {
        return topic(name, "");
    }

    public static String topic(String name, String spec) {
        return attached("Topic", name, spec);
    }

    public static String quota(String name, String spec) {
        return attached("MessageQuota", name, spec);
    }

    public static String factory(String name, String spec) {
        return attached("ConnectionFactory", name, spec);
    }

    /** A User, and the Secret that holds its {@link #password}. */
    public static String user(String name, String spec) {
        return attached("User", name, spec) + """
                ---
                apiVersion: v1
                kind: Secret
                metadata: {name: %s}
                stringData: {password: %s}
                """.formatted(name, password(name));
    }

    public static String password(String user) {
        return "password-of-" + user;
    }

    private static String attached(String kind, String name, String spec) {
        return resource(kind, name, "brokerRef: {name: main}" + (spec.isEmpty() ? "" : ", " + spec));
    }

    private static String resource(String kind, String name, String spec) {
        return """
                ---
                apiVersion: weir.dev/v1
                kind: %s
                metadata: {name: %s}
                spec: {%s}
                """.formatted(kind, name, spec);
    }
}
