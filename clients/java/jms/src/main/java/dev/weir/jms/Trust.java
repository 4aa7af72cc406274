package dev.weir.jms;

import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.util.Map;
import javax.net.ssl.KeyManager;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManager;
import javax.net.ssl.TrustManagerFactory;
import org.apache.qpid.jms.util.URISupport;

/** Trusts the authorities in a PEM file. Qpid JMS itself reads only key stores. */
final class Trust {
    private Trust() {}

    /** Returns null if there is no PEM file, which leaves TLS to Qpid JMS. */
    static SSLContext of(URI address, String caFile) {
        String file = caFile;
        try {
            Map<String, String> options = URISupport.parseParameters(address);
            String store = options.getOrDefault("transport.trustStoreLocation", "");
            if (store.endsWith(".crt") || store.endsWith(".pem")) {
                file = store;
            }
            if (file == null || !address.getScheme().endsWith("s")) {
                return null;
            }
            SSLContext context = SSLContext.getInstance("TLS");
            context.init(keys(options), authorities(file), null);
            return context;
        } catch (GeneralSecurityException | IOException | URISyntaxException failure) {
            throw new IllegalArgumentException("Cannot set TLS up with " + file + ": " + failure, failure);
        }
    }

    private static TrustManager[] authorities(String file) throws GeneralSecurityException, IOException {
        KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
        store.load(null, null);
        try (InputStream pem = Files.newInputStream(Paths.get(file))) {
            for (Certificate authority : CertificateFactory.getInstance("X.509").generateCertificates(pem)) {
                store.setCertificateEntry("authority-" + store.size(), authority);
            }
        }
        if (store.size() == 0) {
            throw new CertificateException("it holds no certificate");
        }
        TrustManagerFactory factory = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        factory.init(store);
        return factory.getTrustManagers();
    }

    /** Qpid JMS ignores its own options for a client certificate once it is given a context, so they are read here. */
    private static KeyManager[] keys(Map<String, String> options) throws GeneralSecurityException, IOException {
        String location = options.get("transport.keyStoreLocation");
        if (location == null) {
            return null;
        }
        char[] password = options.getOrDefault("transport.keyStorePassword", "").toCharArray();
        KeyStore store = KeyStore.getInstance(options.getOrDefault("transport.keyStoreType", KeyStore.getDefaultType()));
        try (InputStream bytes = Files.newInputStream(Paths.get(location))) {
            store.load(bytes, password);
        }
        KeyManagerFactory factory = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
        factory.init(store, password);
        return factory.getKeyManagers();
    }
}
