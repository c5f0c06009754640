package flowring;

import java.io.InputStream;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Collections;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.TimeUnit;

/**
 * A flowfile that a session has taken.
 *
 * <p>It is a copy, and stays good after the commit. Only content of over 1 MiB is read when it is asked for, which must
 * be before the flowfile is committed or settled.
 */
public final class Flowfile {
    private static final int POSSIBLY_SEEN = 1;
    private static final int POSSIBLE_DUPLICATE = 2;
    private static final int ARRAY_BYTES_MAX = Integer.MAX_VALUE - 8;

    /** Who has the original: a session, which knows it by the serial, or else nobody, as it is kept. */
    private record Holder(Handle handle, Session session, long serial) {}

    private record Piece(long offset, byte[] bytes) {}

    private final UUID id;
    private final long size;
    private final int marks;
    private final int deliveryCount;
    private final byte[] attributes;
    private volatile Holder holder;
    private volatile Piece piece;

    /** From the one record that the buffer holds. */
    Flowfile(Session session, ByteBuffer record) {
        this(session, record, 0,
            record.slice().position(Batch.RECORD_BYTES + record.getInt(Batch.ATTRIBUTE_BYTES)));
    }

    /** One that comes so many behind the record's own flowfile, and is like it. */
    Flowfile(Session session, ByteBuffer record, int alikeCount, ByteBuffer content) {
        id = new UUID(record.getLong(Batch.ID_HIGH), record.getLong(Batch.ID_LOW) + alikeCount);
        size = alikeCount == 0 ? record.getLong(Batch.SIZE) : content.remaining();
        marks = record.getInt(Batch.MARKS);
        deliveryCount = record.getInt(Batch.DELIVERY_COUNT);
        attributes = new byte[record.getInt(Batch.ATTRIBUTE_BYTES)];
        record.get(Batch.RECORD_BYTES, attributes);
        piece = new Piece(0, new byte[content.remaining()]);
        content.get(piece.bytes());
        moveTo(session, record.getLong(Batch.SERIAL) + alikeCount);
    }

    /** {@return its id, which is the same at every delivery, on whichever node} */
    public UUID id() {
        return id;
    }

    /** {@return the length of its content} */
    public long size() {
        return size;
    }

    /** {@return whether a consumer may have taken it before, without committing} */
    public boolean isPossiblySeen() {
        return (marks & POSSIBLY_SEEN) != 0;
    }

    /** {@return whether another copy may exist, of it or of what it was made from} */
    public boolean isPossibleDuplicate() {
        return (marks & POSSIBLE_DUPLICATE) != 0;
    }

    /** Gives 1 at first, and one more after each nack or rollback. A restart or a move to another node resets it. */
    public int deliveryCount() {
        return deliveryCount;
    }

    /** Decodes its attributes, as UTF-8. They include {@code uuid}, which is the id unless it was set. */
    public Map<String, String> attributes() {
        Map<String, String> all = Texts.unpack(attributes);
        all.putIfAbsent("uuid", id.toString());
        return Collections.unmodifiableMap(all);
    }

    /** Copies all of its content into an array. */
    public byte[] content() throws InterruptedException {
        if (size > ARRAY_BYTES_MAX) {
            throw new FlowringException(Reason.TOO_LARGE, "the content is too large for an array; stream it");
        }
        ByteBuffer all = ByteBuffer.allocate((int) size);
        while (all.hasRemaining()) {
            read(all.position(), all);
        }
        return all.array();
    }

    /**
     * Copies content from the offset on into the buffer, in any order and as often as wanted.
     *
     * @return how many bytes, or -1 from the end on
     */
    public int read(long offset, ByteBuffer into) throws InterruptedException {
        if (offset < 0) {
            throw new FlowringException(Reason.INVALID, "an offset is 0 or more");
        }
        if (offset >= size) {
            return -1;
        }
        Piece now = piece;
        if (offset < now.offset() || offset - now.offset() >= now.bytes().length) {
            Holder by = holder;
            Call call = by.handle().call(by.session() != null ? Operation.READ_TAKEN : Operation.READ_KEPT);
            now = new Piece(offset, call.number(by.serial()).other(offset).await(Node.FOREVER).out());
            piece = now;
        }
        int start = (int) (offset - now.offset());
        int count = Math.min(into.remaining(), now.bytes().length - start);
        into.put(now.bytes(), start, count);
        return count;
    }

    /** Streams its content from the start, with at most 1 MiB of it in memory. */
    public InputStream open() {
        return new InputStream() {
            private long position;

            @Override
            public int read() throws InterruptedIOException {
                byte[] one = new byte[1];
                return read(one, 0, 1) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
            }

            @Override
            public int read(byte[] bytes, int offset, int length) throws InterruptedIOException {
                Objects.checkFromIndexSize(offset, length, bytes.length);
                try {
                    int count = length > 0 ? Flowfile.this.read(position, ByteBuffer.wrap(bytes, offset, length)) : 0;
                    position += Math.max(count, 0);
                    return count;
                } catch (InterruptedException e) {
                    Thread.currentThread().interrupt();
                    throw new InterruptedIOException();
                }
            }
        };
    }

    /**
     * Moves it out of its session, whose iteration must just have given it. Any thread may then ack, nack or release
     * it, or have a session adopt it. One that is collected is nacked.
     *
     * @return itself
     */
    public Flowfile keep() {
        Holder by = holder;
        if (by.session() == null) {
            throw new FlowringException(Reason.INVALID, "the flowfile has been kept already");
        }
        long number = by.handle().call(Operation.KEEP).number(by.serial()).make().result();
        holder = new Holder(by.handle().beget(number), null, 0);
        return this;
    }

    /** Is done with it. That is stored soon, not at once: after a crash it may come again, possibly seen. */
    public void ack() {
        settle(Operation.ACK, 0);
    }

    /** Has it come again, possibly seen, after the delay. Later flowfiles go first meanwhile. */
    public void nack(Duration delay) {
        settle(Operation.NACK, TimeUnit.MILLISECONDS.convert(delay));
    }

    /** Puts it back as it was, for a consumer that has done nothing with it. */
    public void release() {
        settle(Operation.RELEASE, 0);
    }

    private void settle(Operation operation, long delayMs) {
        Handle kept = kept();
        kept.call(operation).number(delayMs).make();
        kept.close();
    }

    Handle kept() {
        Holder by = holder;
        if (by.session() != null) {
            throw new FlowringException(
                Reason.INVALID, "the flowfile belongs to a session, whose commit acknowledges it; keep it first");
        }
        return by.handle();
    }

    long serialIn(Session session) {
        Holder by = holder;
        if (by.session() != session) {
            throw new FlowringException(
                Reason.INVALID, "the flowfile is not this session's; if it is kept, adopt it first");
        }
        return by.serial();
    }

    void moveTo(Session session, long serial) {
        holder = new Holder(session.handle, session, serial);
    }

    @Override
    public String toString() {
        return "flowfile " + id + " of " + size + " bytes";
    }
}
