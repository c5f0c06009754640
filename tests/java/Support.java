import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import flowring.Flowfile;
import flowring.FlowringException;
import flowring.Node;
import flowring.Queue;
import flowring.Reason;
import flowring.Session;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;

@Timeout(240)
abstract class Support {
    static final Duration PATIENCE = Duration.ofSeconds(60);

    @TempDir
    Path home;

    private final List<Node> nodes = new ArrayList<>();

    @AfterEach
    void closeNodes() {
        nodes.forEach(Node::close);
    }

    Map<String, Object> settings(String id, Map<String, ?> more) {
        Map<String, Object> all = new HashMap<>(Map.of("id", id, "data-dir", home.resolve(id), "balance-port", 0));
        all.putAll(more);
        return all;
    }

    <N extends Node> N closedLater(N node) {
        nodes.add(node);
        return node;
    }

    Node alone(String id) {
        return closedLater(Node.open(settings(id, Map.of())));
    }

    Node member(String id) {
        return closedLater(Node.open(settings(id, Map.of("cluster-dir", home.resolve("cluster")))));
    }

    Path secret() throws Exception {
        Path path = home.resolve("secret");
        if (!Files.exists(path)) {
            String program = System.getenv("FLOWRING_PROGRAM");
            Process create = new ProcessBuilder(program, "secret", "create", "--secret-file", "" + path).start();
            assertEquals(0, create.waitFor());
        }
        return path;
    }

    static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    static void commitWords(Session session, Queue queue, String words) throws Exception {
        for (String word : words.split(" ")) {
            session.put(queue, bytes(word), Map.of());
        }
        session.commit();
    }

    static Flowfile takeOne(Session session, Queue queue) throws Exception {
        return session.take(queue, 1, PATIENCE).iterator().next();
    }

    /** Consumes all that is queued. A question mark says that one is possibly seen. */
    static String drain(Session session, Queue queue) throws Exception {
        List<String> words = new ArrayList<>();
        while (queue.status().queuedCount() > 0) {
            Flowfile flowfile = takeOne(session, queue);
            words.add(new String(flowfile.content(), StandardCharsets.UTF_8) + (flowfile.isPossiblySeen() ? "?" : ""));
            session.commit();
        }
        return String.join(" ", words);
    }

    static void assertRefused(Reason reason, String text, Executable call) {
        FlowringException e = assertThrows(FlowringException.class, call);
        assertEquals(reason, e.reason(), e.getMessage());
        assertTrue(e.getMessage().contains(text), e.getMessage());
    }

    static void eventually(Callable<Boolean> condition) throws Exception {
        for (long start = System.nanoTime(); !condition.call(); Thread.sleep(10)) {
            assertTrue(System.nanoTime() - start < PATIENCE.toNanos(), "it never came true");
        }
    }
}
