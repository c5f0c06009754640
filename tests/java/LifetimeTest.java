import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;

import flowring.Batch;
import flowring.Flowfile;
import flowring.FlowringException;
import flowring.Node;
import flowring.Queue;
import flowring.Reason;
import flowring.Session;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** Closing, collecting and interrupting, in any order. */
class LifetimeTest extends Support {
    @Test
    void aBufferWhoseFileHasBeenTruncatedThrows() throws Exception {
        Node node = alone("a");
        Queue queue = node.queue("events", Map.of());
        Path log = Files.write(home.resolve("app.log"), new byte[100_000]);
        try (FileChannel channel = FileChannel.open(log); Session session = node.session()) {
            ByteBuffer mapped = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size());
            Files.write(log, new byte[0]);
            assertThrows(InternalError.class, () -> {
                session.put(queue, mapped, Map.of(), PATIENCE);
                Thread.sleep(1); // The virtual machine may throw a little later.
            });
        }
    }

    @Test
    void handlesMayBeClosedInAnyOrderAndNothingIsLost() throws Exception {
        Random random = new Random(3);
        try (Node node = alone("a")) {
            commitWords(node.session(), node.queue("events"), "kept taken");
        }
        for (int round = 0; round < 20; round++) {
            Node node = alone("a");
            Queue queue = node.queue("events");
            Session session = node.session();
            Flowfile kept = takeOne(session, queue).keep();
            assertEquals("kepttaken", new String(kept.content()) + new String(takeOne(session, queue).content()));
            List<Runnable> ends = new ArrayList<>(List.of(node::close, queue::close, session::close, kept::release));
            Collections.shuffle(ends, random);
            for (Runnable end : ends) {
                try {
                    end.run();
                } catch (FlowringException e) {
                    assertEquals(Reason.CLOSED, e.reason());
                }
            }
            for (Executable call : List.<Executable>of(node::members, queue::status, session::commit, kept::ack)) {
                assertRefused(Reason.CLOSED, "closed", call);
            }
        }
    }

    private void dropEverything() throws Exception {
        Node node = Node.open(settings("a", Map.of()));
        Queue queue = node.queue("events");
        Session session = node.session();
        commitWords(session, queue, "kept");
        takeOne(session, queue).keep();
    }

    @Test
    void whatIsCollectedIsClosedAndAKeptFlowfileComesAgain() throws Exception {
        AtomicReference<Node> again = new AtomicReference<>();
        dropEverything();
        eventually(() -> {
            System.gc();
            try {
                again.set(alone("a"));
            } catch (FlowringException e) {
                assertEquals(Reason.IN_USE, e.reason());
            }
            return again.get() != null;
        });
        assertEquals("kept?", drain(again.get().session(), again.get().queue("events")));
    }

    private static Throwable endOfWait(Callable<?> wait, Consumer<Thread> end) throws Exception {
        FutureTask<?> task = new FutureTask<>(wait);
        Thread thread = new Thread(task);
        thread.start();
        eventually(() -> task.isDone() || List.of(thread.getStackTrace()).toString().contains("flowring.Native.call"));
        end.accept(thread);
        return assertThrows(ExecutionException.class, task::get).getCause();
    }

    @Test
    void anInterruptOrAnotherThreadsCloseEndsAWait() throws Exception {
        Node node = alone("a");
        Queue empty = node.queue("empty");
        Queue full = node.queue("full", Map.of("max-count", 1));
        Session session = node.session();
        commitWords(session, full, "a");
        Callable<?> take = () -> session.take(empty, 1, Node.FOREVER);
        Callable<?> put = () -> {
            session.put(full, bytes("b"), Map.of());
            return null;
        };
        assertInstanceOf(InterruptedException.class, endOfWait(take, Thread::interrupt));
        assertInstanceOf(InterruptedException.class, endOfWait(put, Thread::interrupt));
        assertEquals(Reason.CLOSED, ((FlowringException) endOfWait(put, thread -> session.close())).reason());
        Throwable last = endOfWait(() -> node.session().take(empty, 1, Node.FOREVER), thread -> node.close());
        assertEquals(Reason.CLOSED, ((FlowringException) last).reason());
    }

    @Test
    void threadsThatShareEverythingGetOnlyExceptions() throws Exception {
        Node node = closedLater(Node.open(settings("a", Map.of("durability", "memory"))));
        Queue queue = node.queue("events");
        AtomicReference<Session> session = new AtomicReference<>(node.session());
        commitWords(session.get(), queue, "first");
        AtomicReference<Flowfile> flowfile = new AtomicReference<>(takeOne(session.get(), queue));
        Batch batch = new Batch(4096);
        List<Executable> calls = List.of(() -> batch.add(new byte[100]),
            () -> session.get().put(queue, batch, Duration.ZERO), () -> session.get().take(queue, batch, Duration.ZERO),
            () -> session.get().take(queue, 3, Duration.ZERO).forEach(flowfile::set),
            () -> session.get().commit(Duration.ZERO), () -> session.get().adopt(flowfile.get()),
            () -> session.get().transfer(flowfile.get(), queue, Map.of(), Duration.ZERO),
            () -> session.getAndSet(node.session()).close(), () -> flowfile.get().keep(), () -> flowfile.get().ack());
        List<FutureTask<Void>> tasks = new ArrayList<>();
        for (int seed = 0; seed < 4; seed++) {
            Random random = new Random(seed);
            tasks.add(new FutureTask<>(() -> {
                for (int i = 0; i < 5000; i++) {
                    try {
                        calls.get(random.nextInt(calls.size())).execute();
                    } catch (RuntimeException e) {
                        continue;
                    } catch (Throwable e) {
                        throw new AssertionError(e);
                    }
                }
                node.close();
            }, null));
            new Thread(tasks.get(seed)).start();
        }
        for (FutureTask<Void> task : tasks) {
            task.get();
        }
    }
}
