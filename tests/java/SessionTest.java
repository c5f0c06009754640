import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import flowring.Batch;
import flowring.Flowfile;
import flowring.Node;
import flowring.Queue;
import flowring.Reason;
import flowring.Session;
import flowring.Session.Scope;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.IntBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class SessionTest extends Support {
    private Node node;
    private Queue queue;
    private Session session;

    @BeforeEach
    void open() {
        node = alone("a");
        queue = node.queue("events");
        session = node.session();
    }

    @Test
    void contentComesBackFromEveryKindOfBufferAndOutlastsTheNode() throws Exception {
        ByteBuffer heap = ByteBuffer.wrap(bytes("-ab-")).position(1).limit(3);
        ByteBuffer direct = ByteBuffer.allocateDirect(4).put(bytes("-cd-")).position(1).limit(3);
        session.setCommonAttributes(Map.of("shared", "1"));
        session.put(queue, new byte[] {0, -1}, Map.of("name", "Zo\u00eb\0\ud83d\ude00"));
        for (ByteBuffer content : new ByteBuffer[] {heap, heap.slice(), heap.asReadOnlyBuffer(), direct}) {
            session.put(queue, content, Map.of(), PATIENCE);
        }
        session.put(queue, ByteBuffer.allocateDirect(0), Map.of(), PATIENCE);
        session.commit();
        Flowfile first = takeOne(session, queue);
        session.commit();
        assertEquals("ab ab ab cd ", drain(session, queue));
        node.close();
        assertArrayEquals(new byte[] {0, -1}, first.content());
        assertEquals(Map.of("name", "Zo\u00eb\0\ud83d\ude00", "shared", "1", "uuid", "" + first.id()),
            first.attributes());
    }

    @Test
    void aCommitAcknowledgesOnlyWhatNextGaveAndClosingRollsBack() throws Exception {
        commitWords(session, queue, "a b c");
        Iterator<Flowfile> walk = session.take(queue, 10, PATIENCE).iterator();
        walk.next();
        assertTrue(walk.hasNext());
        session.commit();
        assertFalse(walk.hasNext());
        try (Session other = node.session()) {
            takeOne(other, queue);
            other.put(queue, bytes("never"), Map.of());
        }
        assertEquals("b? c", drain(session, queue));
    }

    @Test
    void batchesCarryEveryFlowfileOnceAndInOrderWhateverTheirSizes() throws Exception {
        Batch out = new Batch(10_000);
        for (int number = 0; number < 5000; number++) {
            while (!out.add(ByteBuffer.allocate(4 + number % 90).putInt(0, number), Map.of("n", "" + number))) {
                session.put(queue, out, PATIENCE);
            }
        }
        session.put(queue, out, PATIENCE);
        session.awaitCommit(session.beginCommit(PATIENCE), PATIENCE);
        assertRefused(Reason.TOO_LARGE, "needs a batch of", () -> session.take(queue, new Batch(50), PATIENCE));

        Batch in = new Batch(777);
        for (int number = 0; number < 5000;) {
            assertTrue(session.take(queue, in, PATIENCE));
            for (; in.next(); number++) {
                assertTrue(in.content().isDirect() && !in.flowfile().isPossiblySeen());
                assertEquals(4 + number % 90, in.contentSize());
                assertEquals(number + " " + number, in.content().getInt() + " " + in.flowfile().attributes().get("n"));
            }
        }
        session.commit();
        assertFalse(session.take(queue, in, Duration.ofMillis(150)));
        assertThrows(IllegalStateException.class, in::content);
    }

    @Test
    void flowfilesWithOnlyCommonAttributesHaveTheirOwnIdsAndSizesInABatch() throws Exception {
        session.setCommonAttributes(Map.of("shared", "1"));
        for (int number = 0; number < 3000; number++) {
            session.put(queue, new byte[number % 300], number % 500 == 7 ? Map.of("own", "2") : Map.of());
        }
        session.commit();
        List<Flowfile> expected = new ArrayList<>();
        while (expected.size() < 3000) {
            session.take(queue, 3000, PATIENCE).forEach(expected::add);
        }
        session.rollback();

        Batch batch = new Batch(40_000);
        for (Iterator<Flowfile> walk = expected.iterator(); walk.hasNext(); session.commit()) {
            assertTrue(session.take(queue, batch, PATIENCE));
            while (batch.next()) {
                Flowfile one = walk.next();
                assertEquals(one.attributes(), batch.flowfile().attributes());
                assertEquals(one.size(), batch.flowfile().size());
                assertEquals(one.size(), batch.content().remaining());
                assertTrue(batch.flowfile().isPossiblySeen());
            }
        }
        assertFalse(session.take(queue, batch, Duration.ZERO));
    }

    @Test
    void aTakenBatchGoesOnFromWhereItsPutWasRefused() throws Exception {
        session.setCommonAttributes(Map.of("shared", "1")); // So all but the first are listed as alike.
        for (int number = 0; number < 900; number++) {
            session.put(queue, ByteBuffer.allocate(1000).putInt(0, number), Map.of(), PATIENCE);
        }
        session.commit();
        Batch batch = new Batch();
        assertTrue(session.take(queue, batch, PATIENCE));

        Node small = closedLater(Node.open(settings("b", Map.of("durability", "memory", "max-session-bytes", "1M"))));
        Queue next = small.queue("next");
        Session onward = small.session();
        onward.put(next, new byte[600 << 10], Map.of());
        assertRefused(Reason.TOO_LARGE, "max-session-bytes", () -> onward.put(next, batch, PATIENCE));
        assertTrue(batch.next() && batch.content().getInt() > 0);
        assertEquals("1", batch.flowfile().attributes().get("shared"));
        session.close();
        assertThrows(RuntimeException.class, () -> session.put(queue, batch, PATIENCE));
        onward.commit();
        onward.put(next, batch, PATIENCE);
        onward.commit();

        takeOne(onward, next);
        for (int number = 0; number < 900; number++) {
            Flowfile flowfile = takeOne(onward, next);
            assertEquals(number + " 1",
                ByteBuffer.wrap(flowfile.content()).getInt() + " " + flowfile.attributes().get("shared"));
        }
        assertFalse(onward.take(next, batch, Duration.ZERO));
    }

    @Test
    void aBufferIsCutByItsSizesAndBothMovePastWhatWasPut() throws Exception {
        ByteBuffer contents = ByteBuffer.allocateDirect(9).put(bytes("-abcdefgh")).position(1);
        IntBuffer sizes = IntBuffer.wrap(new int[] {9, 2, 0, 3, 4}).position(1);
        assertRefused(Reason.INVALID, "more than the contents", () -> session.put(queue, contents, sizes, PATIENCE));
        assertEquals("6 4", contents.position() + " " + sizes.position());
        assertRefused(Reason.INVALID, "more", () -> session.put(queue, contents, sizes.put(4, -1), PATIENCE));
        session.put(queue, contents, sizes.put(4, 3), PATIENCE);
        session.commit();
        assertEquals("ab  cde fgh", drain(session, queue));
    }

    @Test
    void partsOfAnySizeComeOutWhole() throws Exception {
        Random random = new Random(1);
        int[] sizes = random.ints(3000, 0, 200).toArray();
        sizes[5] = 70_000;
        sizes[2000] = 600_000;
        byte[] all = new byte[Arrays.stream(sizes).sum()];
        random.nextBytes(all);
        session.put(queue, ByteBuffer.allocateDirect(all.length).put(all).flip(), IntBuffer.wrap(sizes), PATIENCE);
        session.commit();
        int start = 0;
        for (int index = 0; index < sizes.length;) {
            for (Flowfile flowfile : session.take(queue, sizes.length, PATIENCE)) {
                assertArrayEquals(Arrays.copyOfRange(all, start, start + sizes[index]), flowfile.content());
                start += sizes[index++];
            }
        }
    }

    @Test
    void aBatchKeepsWhatAFullQueueDidNotTake() throws Exception {
        node.queue("events", Map.of("max-count", 1));
        commitWords(session, queue, "a");
        Batch batch = new Batch();
        batch.add(bytes("b"));
        assertRefused(Reason.FULL, "no room", () -> session.put(queue, batch, Duration.ZERO));
        assertEquals("a", drain(session, queue));
        session.put(queue, batch, PATIENCE);
        session.commit();
        assertTrue(batch.isEmpty());
        assertEquals("b", drain(session, queue));
    }

    @Test
    void largeContentStreamsInAndCanBeReadAgainUntilItIsSettled() throws Exception {
        byte[] content = new byte[(3 << 20) + 5];
        new Random(1).nextBytes(content);
        session.put(queue, new ByteArrayInputStream(content), Map.of(), PATIENCE);
        session.put(queue, content, Map.of());
        session.commit();
        Batch batch = new Batch();
        assertTrue(session.take(queue, batch, PATIENCE) && batch.next());
        assertRefused(Reason.TOO_LARGE, "flowfile()", batch::content);
        Flowfile taken = batch.flowfile();
        assertRefused(Reason.INVALID, "large flowfile", () -> session.put(queue, batch, PATIENCE));
        Flowfile kept = takeOne(session, queue).keep();
        assertArrayEquals(content, taken.open().readAllBytes());
        session.commit();
        assertRefused(Reason.INVALID, "only until its session commits", taken::content);

        ByteBuffer end = ByteBuffer.allocateDirect(10);
        assertEquals(2, kept.read(content.length - 2, end));
        assertEquals(ByteBuffer.wrap(content, content.length - 2, 2), end.flip());
        assertArrayEquals(content, kept.content());
        kept.ack();
        assertRefused(Reason.CLOSED, "settled already", kept::content);
    }

    @Test
    void aStreamThatFailsPartwayCannotBeCommitted() throws Exception {
        InputStream closed = InputStream.nullInputStream();
        closed.close();
        assertThrows(IOException.class, () -> session.put(queue, closed, Map.of(), PATIENCE));
        assertRefused(Reason.INVALID, "roll back", session::commit);
    }

    @Test
    void keptFlowfilesAreSettledOneByOneOrAdoptedAndTransferred() throws Exception {
        Queue done = node.queue("done");
        session.setCommonAttributes(Map.of("old", "1"));
        commitWords(session, queue, "acked nacked adopted released");
        takeOne(session, queue).keep().ack();
        takeOne(session, queue).keep().nack(Duration.ofHours(1));
        Flowfile adopted = takeOne(session, queue).keep();
        takeOne(session, queue).keep().release();
        assertRefused(Reason.INVALID, "adopt it first", () -> session.transfer(adopted, done, Map.of(), PATIENCE));
        session.adopt(adopted);
        session.transfer(adopted, done, Collections.singletonMap("old", null), PATIENCE);
        session.commit();
        assertEquals(Map.of("uuid", "" + adopted.id()), takeOne(session, done).attributes());
        Flowfile released = takeOne(session, queue);
        assertEquals("released 1", new String(released.content()) + " " + released.deliveryCount());
        assertEquals(2, queue.status().queuedCount());
    }

    @Test
    void stateIsAbsentUntilSetAndIsPartOfTheCommit() throws Exception {
        for (Scope scope : Scope.values()) {
            assertTrue(session.getState(scope, "k", PATIENCE).isEmpty());
            session.setState(scope, "k", new byte[0]);
            session.commit();
            session.setState(scope, "k", bytes("x"));
            session.rollback();
            assertArrayEquals(new byte[0], session.getState(scope, "k", PATIENCE).orElseThrow());
            session.setState(scope, "k", null);
            session.commit();
            assertTrue(session.getState(scope, "k", PATIENCE).isEmpty());
        }
        assertFalse(session.isStateStale("k"));
    }

    @Test
    void mistakesAreRefusedWithTheCause() {
        assertRefused(Reason.INVALID, "no setting \"data-dri\"", () -> Node.open(Map.of("data-dri", "x")));
        assertRefused(Reason.IN_USE, "data directory", () -> alone("a"));
        assertRefused(Reason.INVALID, "1 to 255 bytes", () -> node.queue("a\0b"));
        assertRefused(Reason.INVALID, "its own node", () -> session.put(alone("b").queue("q"), bytes(""), Map.of()));
        assertRefused(Reason.TOO_LARGE, "larger than the batch", () -> new Batch(100).add(new byte[100]));
        assertThrows(NullPointerException.class, () -> session.put(queue, null, Map.of()));
        assertThrows(NullPointerException.class, () -> node.queue("q", Collections.singletonMap("strategy", null)));
    }
}
