import flowring.Batch;
import flowring.Node;
import flowring.Queue;
import flowring.Session;
import java.nio.ByteBuffer;
import java.nio.IntBuffer;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.Random;

/**
 * Usage: Carry send|receive LINK WORK_DIR WARMUP_SECONDS SECONDS MAX_BYTES
 *
 * <p>One end of a trial of scripts/compare-bindings. A sender goes on until it is killed. A receiver prints its rate.
 */
public final class Carry {
    private static final int SIZE = 100;
    private static final int COMMIT_COUNT = 10_000;
    private static final int CORPUS_COMMIT_COUNT = 4; // As much as flowring bench cuts its content from.
    private static final int BATCH_BYTES = 256 << 10; // So that it stays in the cache.

    private Carry() {}

    private static void send(Session session, Queue queue) throws InterruptedException {
        byte[] random = new byte[CORPUS_COMMIT_COUNT * COMMIT_COUNT * SIZE];
        new Random().nextBytes(random);
        ByteBuffer corpus = ByteBuffer.allocateDirect(random.length).put(random);
        int[] sizes = new int[COMMIT_COUNT];
        Arrays.fill(sizes, SIZE);
        while (true) {
            session.put(queue, corpus.hasRemaining() ? corpus : corpus.rewind(), IntBuffer.wrap(sizes), Node.FOREVER);
            session.beginCommit(Node.FOREVER);
        }
    }

    private static long receiveFor(double seconds, Session session, Queue queue, Batch batch)
        throws InterruptedException {
        long start = System.nanoTime();
        long bytes = 0;
        do {
            session.take(queue, batch, Node.FOREVER);
            while (batch.next()) {
                bytes += batch.content().remaining();
            }
            session.beginCommit(Node.FOREVER);
        } while (System.nanoTime() - start < seconds * 1e9);
        return Math.round(bytes * 1e9 / SIZE / (System.nanoTime() - start));
    }

    /** Runs one end. */
    public static void main(String[] arguments) throws InterruptedException {
        boolean isSender = arguments[0].equals("send");
        Path work = Path.of(arguments[2]);
        try (Node node = Node.open(Map.of("id", arguments[0], "data-dir", work.resolve(arguments[0]), "cluster-dir",
                 work.resolve("cluster"), "balance-port", 0, "durability", "memory", "link", arguments[1], "send-only",
                 isSender, "min-nodes", 2));
             Session session = node.session()) {
            Queue queue = node.queue("trial", Map.of("max-bytes", arguments[5]));
            if (isSender) {
                send(session, queue);
            }
            Batch batch = new Batch(BATCH_BYTES);
            receiveFor(0, session, queue, batch);
            receiveFor(Double.parseDouble(arguments[3]), session, queue, batch);
            System.out.println(receiveFor(Double.parseDouble(arguments[4]), session, queue, batch));
        }
    }
}
