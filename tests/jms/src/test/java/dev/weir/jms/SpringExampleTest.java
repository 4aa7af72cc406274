package dev.weir.jms;

import static dev.weir.jms.harness.Receiving.expect;
import static dev.weir.jms.harness.Receiving.numbers;
import static org.assertj.core.api.Assertions.assertThat;

import dev.weir.jms.harness.BrokerTest;
import dev.weir.jms.harness.Child;
import dev.weir.jms.harness.Client;
import jakarta.jms.Message;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.qpid.jms.JmsQueue;
import org.junit.jupiter.api.Test;

/** Runs examples/spring as its README says, from its own jar and its own manifest. */
class SpringExampleTest extends BrokerTest {
    @Test
    void listenerInvoicesEachOrderOnceThroughACrashAndGivesUpOnABadOne() throws Exception {
        Path example = Path.of("../../examples/spring");
        start(Files.readString(example.resolve("weir.yaml")));
        ProcessBuilder command = new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
                "-jar", example.resolve("target/billing.jar").toString(), "book:12", "lamp:free");
        command.environment().put("WEIR_URL", "failover:(" + relay().url() + ")?failover.maxReconnectDelay=200");
        Child application = closeLater(new Child(folder, command));

        Message failed = expect(client().consumer(new JmsQueue("orders-failed")), "lamp:free");
        assertThat(failed.getStringProperty("weir_redirect_reason")).isEqualTo("RedeliveryLimit");
        assertThat(application.output().lines().filter(line -> line.startsWith("Order lamp:free")))
                .containsExactly(
                        "Order lamp:free, delivery 1", "Order lamp:free, delivery 2", "Order lamp:free, delivery 3");
        assertThat(System.currentTimeMillis()).as("two delays").isGreaterThanOrEqualTo(failed.getJMSTimestamp() + 2000);

        List<String> expected = new ArrayList<>(List.of("book costs 12"));
        for (int round = 0; round < 2; round++) {
            Client shop = transacted();
            for (String price : numbers(200)) {
                shop.send(ORDERS, "item-" + round + ":" + price);
                expected.add("item-" + round + " costs " + price);
            }
            shop.session.commit();
            application.awaitOutput("Order item-" + round);
            if (round == 0) {
                broker.crashAndRestart();
            }
        }
        admin().awaitStored("orders", 0);
        assertThat(client().drain(INVOICES)).containsExactlyInAnyOrderElementsOf(expected);
    }
}
