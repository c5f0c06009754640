package flowring;

import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;
import java.time.Duration;
import java.util.Iterator;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Optional;

/**
 * Puts, takes and sets state, and then commits or rolls back all of that as one.
 *
 * <p>It belongs to one thread at a time. Closing it commits nothing. A call without a timeout waits without limit.
 */
public final class Session implements AutoCloseable {
    private static final int RUN_BYTES = 64 << 10;
    private static final int RUN_COUNT = 1 << 10;

    /** Where state is kept: in this node's journal, or where the next primary can read it. */
    public enum Scope { LOCAL, CLUSTER }

    final Handle handle;
    private final ByteBuffer runSizes = ByteBuffer.allocate(RUN_COUNT * Integer.BYTES).order(ByteOrder.nativeOrder());
    private long takeCount;

    Session(Handle handle) {
        this.handle = handle;
    }

    private Call call(Operation operation, Queue queue) {
        return handle.call(operation).other(queue.handle.number());
    }

    /** Adds a flowfile, which nobody sees before the commit. Waits while the queue is full. */
    public void put(Queue queue, byte[] content, Map<String, String> attributes) throws InterruptedException {
        put(queue, ByteBuffer.wrap(content), attributes, Node.FOREVER);
    }

    /**
     * Likewise with the buffer's remaining bytes, and leaves its position. Over 256 KiB go in as those of a stream do,
     * so after an exception roll back.
     */
    public void put(Queue queue, ByteBuffer content, Map<String, String> attributes, Duration timeout)
        throws InterruptedException {
        byte[] packed = Texts.pack(attributes, false);
        if (content.remaining() <= Call.COPY_BYTES_MAX) {
            call(Operation.PUT, queue).text(packed).copy(content, content.remaining()).await(timeout);
            return;
        }
        call(Operation.PUT_BEGIN, queue).text(packed).await(timeout);
        for (ByteBuffer rest = content.slice(); rest.hasRemaining();) {
            int size = Math.min(rest.remaining(), Call.COPY_BYTES_MAX);
            handle.call(Operation.PUT_WRITE).copy(rest, size).await(timeout);
            rest.position(rest.position() + size);
        }
        handle.call(Operation.PUT_END).make();
    }

    /** Puts all that the batch holds, and empties it. After an exception it holds those that were not put. */
    public void put(Queue queue, Batch batch, Duration timeout) throws InterruptedException {
        Call call = call(Operation.PUT_MANY, queue);
        Call.repeat(timeoutMs -> {
            int status = call.data(batch.bytes()).number(batch.start()).attempt(timeoutMs);
            batch.dropTo((int) call.result());
            return status;
        }, timeout);
        call.check();
    }

    /**
     * Cuts the remaining contents into flowfiles of the remaining sizes, and puts those, with only the common
     * attributes. This is the fastest way. Both buffers move past what was put, also if it throws.
     */
    public void put(Queue queue, ByteBuffer contents, IntBuffer sizes, Duration timeout) throws InterruptedException {
        while (sizes.hasRemaining()) {
            int size = sizes.get(sizes.position());
            if (size < 0 || size > contents.remaining()) {
                throw new FlowringException(Reason.INVALID, "the sizes add up to more than the contents");
            }
            if (size <= RUN_BYTES) {
                putRun(queue, contents, sizes, timeout);
            } else {
                put(queue, contents.slice(contents.position(), size), Map.of(), timeout);
                contents.position(contents.position() + sizes.get());
            }
        }
    }

    /** As many as lie within the next few contents. */
    private void putRun(Queue queue, ByteBuffer contents, IntBuffer sizes, Duration timeout)
        throws InterruptedException {
        Call call = call(Operation.PUT_PARTS, queue);
        Call.repeat(timeoutMs -> {
            int count = Math.min(sizes.remaining(), RUN_COUNT);
            runSizes.asIntBuffer().put(0, sizes, sizes.position(), count);
            call.text(runSizes.array()).number(count).copy(contents, Math.min(contents.remaining(), RUN_BYTES));
            int status = call.attempt(timeoutMs);
            sizes.position(sizes.position() + (int) (call.result() >>> Integer.SIZE));
            contents.position(contents.position() + (int) call.result());
            return status;
        }, timeout);
        call.check();
    }

    /**
     * Puts one flowfile of any length, in bounded memory. The timeout is for each piece. After an exception partway,
     * the session commits nothing until a rollback.
     */
    public void put(Queue queue, InputStream content, Map<String, String> attributes, Duration timeout)
        throws InterruptedException, IOException {
        byte[] piece = new byte[Call.COPY_BYTES_MAX];
        call(Operation.PUT_BEGIN, queue).text(Texts.pack(attributes, false)).await(timeout);
        for (int size = content.read(piece); size >= 0; size = content.read(piece)) {
            handle.call(Operation.PUT_WRITE).copy(ByteBuffer.wrap(piece), size).await(timeout);
        }
        handle.call(Operation.PUT_END).make();
    }

    /** Gives these to all later puts, stored once for each batch. They outlast commits. */
    public void setCommonAttributes(Map<String, String> attributes) {
        handle.call(Operation.SET_COMMON_ATTRIBUTES).text(Texts.pack(attributes, false)).make();
    }

    /**
     * Waits for flowfiles, and iterates once over up to {@code count} of the oldest, or over none after the timeout.
     * The commit acknowledges exactly those that the iteration gave. A commit or another take ends it.
     */
    public Iterable<Flowfile> take(Queue queue, int count, Duration timeout) throws InterruptedException {
        takeCount++;
        call(Operation.TAKE, queue).number(count).tryAwait(timeout);
        Iterator<Flowfile> walk = new Walk();
        return () -> walk;
    }

    /**
     * Waits for flowfiles, and fills the batch with the oldest, in place of what it held. This is the fast way. The
     * commit acknowledges them all.
     *
     * @return false after the timeout
     */
    public boolean take(Queue queue, Batch batch, Duration timeout) throws InterruptedException {
        batch.clear();
        take(queue, batch.countMax(), timeout);
        batch.fill(this, (int) handle.call(Operation.WALK).number(batch.countMax()).data(batch.room()).make().result());
        return !batch.isEmpty();
    }

    /** It walks only in {@code next}, since the commit acknowledges whatever is walked. */
    private final class Walk implements Iterator<Flowfile> {
        private final long number = takeCount;

        @Override
        public boolean hasNext() {
            return number == takeCount && handle.call(Operation.HAS_MORE).make().result() != 0;
        }

        @Override
        public Flowfile next() {
            byte[] walked = handle.call(Operation.WALK).number(number == takeCount ? 1 : 0).make().out();
            if (walked.length == 0) {
                throw new NoSuchElementException();
            }
            return new Flowfile(Session.this, ByteBuffer.wrap(walked).order(ByteOrder.nativeOrder()));
        }
    }

    /**
     * Puts the flowfile that the iteration just gave, or an adopted one, into a queue, with its id and marks. A change
     * to null removes that attribute.
     */
    public void transfer(Flowfile flowfile, Queue queue, Map<String, String> changes, Duration timeout)
        throws InterruptedException {
        call(Operation.TRANSFER, queue).number(flowfile.serialIn(this)).text(Texts.pack(changes, true)).await(timeout);
    }

    /**
     * Takes a kept flowfile in: the commit acknowledges it with all else, and a rollback gives it back. A session that
     * needs a rollback throws its error again, and gives the flowfile back at once.
     */
    public void adopt(Flowfile flowfile) {
        Handle kept = flowfile.kept();
        flowfile.moveTo(this, handle.call(Operation.ADOPT).other(kept.number()).make().result());
        kept.close();
    }

    /**
     * Reads committed state. In the cluster's scope it makes this session the key's one writer.
     *
     * @throws NotPrimaryException in that scope, unless this node is the primary
     */
    public Optional<byte[]> getState(Scope scope, String key, Duration timeout) throws InterruptedException {
        return valueOf(handle.call(Operation.GET_STATE).number(scope.ordinal()).text(Texts.encode(key)).await(timeout));
    }

    /** Reads committed cluster state on any node, and leaves its writer undisturbed. */
    public Optional<byte[]> peekState(String key, Duration timeout) throws InterruptedException {
        return valueOf(handle.call(Operation.PEEK_STATE).text(Texts.encode(key)).await(timeout));
    }

    private static Optional<byte[]> valueOf(Call call) {
        return call.result() != 0 ? Optional.of(call.out()) : Optional.empty();
    }

    /** Sets state as part of the commit, or with null removes it. */
    public void setState(Scope scope, String key, byte[] value) {
        setState(scope, key, value, false);
    }

    /**
     * Likewise, for a source's position. One that {@code lags} is short of the end of the input. If a loss ever takes
     * it back, all that the source reads again is then marked.
     */
    public void setState(Scope scope, String key, byte[] value, boolean lags) {
        handle.call(Operation.SET_STATE).number(scope.ordinal()).text(Texts.encode(key)).data(value)
            .other(lags ? 1 : 0).make();
    }

    /** Says whether damage may have taken a later value of that local key. Undo nothing on the strength of it. */
    public boolean isStateStale(String key) {
        return handle.call(Operation.IS_STATE_STALE).text(Texts.encode(key)).make().result() != 0;
    }

    /** Commits, and waits until that is as safe as the node's durability makes it. */
    public void commit() throws InterruptedException {
        commit(Node.FOREVER);
    }

    /**
     * Likewise. After {@link Reason#FULL} it has not begun. After {@link Reason#AGAIN} or an interrupt it may be under
     * way, and a rollback does not undo it: commit again to go on waiting.
     */
    public void commit(Duration timeout) throws InterruptedException {
        handle.call(Operation.COMMIT).await(timeout);
    }

    /** Starts a commit, leaves the session ready for more, and returns a ticket. Commits complete in order. */
    public long beginCommit(Duration timeout) throws InterruptedException {
        return handle.call(Operation.BEGIN_COMMIT).await(timeout).result();
    }

    /** Waits for the commit that the ticket names. */
    public void awaitCommit(long ticket, Duration timeout) throws InterruptedException {
        handle.call(Operation.AWAIT_COMMIT).other(ticket).await(timeout);
    }

    /** Drops the puts and state since the last commit, and gives back what was taken, possibly seen. */
    public void rollback() {
        handle.call(Operation.ROLLBACK).make();
    }

    /** Rolls back what is not committed. Commits under way still complete. */
    @Override
    public void close() {
        handle.close();
    }
}
