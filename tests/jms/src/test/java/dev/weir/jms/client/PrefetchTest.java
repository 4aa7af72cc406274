package dev.weir.jms.client;

import static dev.weir.jms.harness.Manifests.factory;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Receiving.numbers;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;

import dev.weir.jms.harness.Manifests;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class PrefetchTest extends WeirClientTest {
    @ParameterizedTest
    @CsvSource({"jms.clientID=any, 3", "jms.prefetchPolicy.all=7, 7"})
    void consumerHasTheFactorysPrefetchUnlessItsUrlHasOne(String option, int expected) throws Exception {
        start(
                Manifests.broker("allowAnonymous: true, defaultConnectionFactoryRef: {name: slow}"),
                factory("slow", "prefetch: 3"),
                queue("orders"));
        client().sendAll(ORDERS, numbers(20));
        weirClient(broker.url(), CLIENT_ACKNOWLEDGE, option).consumer(ORDERS);
        admin().awaitFigure("orders", "/states/receive", expected);
    }
}
