package dev.weir.jms.client;

import static dev.weir.jms.harness.Manifests.queue;
import static javax.transaction.xa.XAException.XA_HEURCOM;
import static javax.transaction.xa.XAException.XA_HEURRB;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.Child;
import jakarta.jms.MessageConsumer;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** What an administrator sees of a prepared branch and can do to it, with the {@code weir} command. */
class XaAdministrationTest extends WeirClientTest {
    private XaClient xa;

    @BeforeEach
    void prepareABranch() throws Exception {
        start(queue("orders"), queue("invoices"));
        client().send(ORDERS, "a");
        xa = xa();
        try (MessageConsumer orders = xa.session.createConsumer(ORDERS)) {
            xa.bill(FIRST, orders, "a");
            xa.prepare(FIRST);
        }
    }

    @Test
    void itIsListedAndExplained() throws Exception {
        assertThat(weir("transactions")).containsPattern("Prepared +7:6669727374:01");
        assertThat(weir("why", "orders")).contains("7:6669727374:01", "has been prepared", "weir commit " + id());
        assertThat(weir("status")).contains("Prepared branches");
        admin().awaitStates("orders", "receive transaction");
    }

    @Test
    void managerHearsOfAForcedCommitUntilItForgets() throws Exception {
        weir("commit", id(), "--yes");
        assertThat(client().drain(INVOICES)).containsExactly("for a");
        assertFails(XA_HEURCOM, () -> xa.resource.rollback(FIRST));
        assertThat(xa.recover()).containsExactly("first");
        xa.resource.forget(FIRST);
        assertThat(xa.recover()).isEmpty();
    }

    @Test
    void managerHearsOfAForcedRollbackUntilTheAdministratorForgets() throws Exception {
        weir("rollback", id(), "--yes");
        assertThat(client().drain(ORDERS)).containsExactly("a");
        assertFails(XA_HEURRB, () -> xa.resource.commit(FIRST, false));
        assertThat(weir("transactions")).contains("HeuristicallyRolledBack");
        weir("forget", id(), "--yes");
        assertThat(xa.recover()).isEmpty();
        admin().awaitStored("invoices", 0);
    }

    private String id() throws IOException {
        return admin().transactions().required(0).required("id").asText();
    }

    private String weir(String... arguments) throws IOException, InterruptedException {
        List<String> words = new ArrayList<>(List.of(Path.of(Child.environment("WEIR_BIN"), "weir").toString()));
        words.addAll(List.of(arguments));
        words.addAll(List.of("--server", admin().url()));
        try (Child command = new Child(folder, new ProcessBuilder(words))) {
            command.awaitSuccess();
            return command.output();
        }
    }
}
