package dev.weir.jms.joram;

import static dev.weir.jms.harness.Manifests.factory;
import static dev.weir.jms.harness.Manifests.queue;
import static dev.weir.jms.harness.Manifests.topic;
import static dev.weir.jms.harness.Waiting.PATIENCE;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertTimeoutPreemptively;

import dev.weir.jms.WeirInitialContextFactory;
import dev.weir.jms.harness.BrokerTest;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import junit.framework.Test;
import junit.framework.TestCase;
import junit.framework.TestSuite;
import org.apache.qpid.jms.jndi.JmsInitialContextFactory;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** The JORAM conformance suite for JMS 1.1: every test of every class. */
class JoramTest extends BrokerTest {
    private static final List<String> CLASSES = List.of(
            "connection.ConnectionTest",
            "connection.TopicConnectionTest",
            "message.MessageBodyTest",
            "message.MessageDefaultTest",
            "message.MessageTypeTest",
            "message.headers.MessageHeaderTest",
            "message.properties.JMSXPropertyTest",
            "message.properties.MessagePropertyConversionTest",
            "message.properties.MessagePropertyTest",
            "queue.QueueBrowserTest",
            "queue.TemporaryQueueTest",
            "selector.SelectorSyntaxTest",
            "selector.SelectorTest",
            "session.QueueSessionTest",
            "session.SessionTest",
            "session.TopicSessionTest",
            "session.UnifiedSessionTest",
            "topic.TemporaryTopicTest");

    @TestFactory
    List<DynamicTest> throughQpidJms() throws IOException, ClassNotFoundException {
        return tests(JmsInitialContextFactory.class);
    }

    /** Every name is looked up by asking the broker. */
    @TestFactory
    List<DynamicTest> throughWeirsClient() throws IOException, ClassNotFoundException {
        return tests(WeirInitialContextFactory.class);
    }

    private List<DynamicTest> tests(Class<?> contextFactory) throws IOException, ClassNotFoundException {
        start(
                factory("joram", "aliases: [testCF, testQCF, testTCF]"),
                queue("queue", "address: testJoramQueue"),
                queue("another", "address: anotherQueue"),
                queue("destination", "address: testDestination"),
                topic("topic", "address: testJoramTopic"));
        WeirAdmin.url = broker.url();
        WeirAdmin.contextFactory = contextFactory;
        ClassLoader loader = new JakartaClassLoader();
        List<DynamicTest> tests = new ArrayList<>();
        for (String name : CLASSES) {
            TestSuite suite = new TestSuite(loader.loadClass("org.objectweb.jtests.jms.conform." + name));
            for (Test test : Collections.list(suite.tests())) {
                tests.add(DynamicTest.dynamicTest(test.toString(), () -> run((TestCase) test)));
            }
        }
        return tests;
    }

    /** Surefire reports a dynamic test by its number only, so a failure carries the name. */
    private static void run(TestCase test) {
        assertTimeoutPreemptively(
                PATIENCE.multipliedBy(2), () -> assertDoesNotThrow(test::runBare, test.toString()), test.toString());
    }
}
