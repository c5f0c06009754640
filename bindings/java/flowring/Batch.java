package flowring;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Map;

/**
 * Many flowfiles in one direct buffer, to be put or taken in one call. Use it again and again, from one thread at a
 * time. After a take, walk it:
 *
 * <pre>{@code
 * while (batch.next()) {
 *     handle(batch.content());
 * }
 * }</pre>
 */
public final class Batch {
    /** Holds any flowfile that can be taken. */
    public static final int DEFAULT_CAPACITY = 4 << 20;

    // The layout of a list, as in bindings/bridge/packing.h.
    static final int ATTRIBUTE_BYTES = 0;
    static final int CONTENT_BYTES = 4;
    static final int MARKS = 8;
    static final int DELIVERY_COUNT = 12;
    static final int ID_HIGH = 16;
    static final int ID_LOW = 24;
    static final int SIZE = 32;
    static final int SERIAL = 40;
    static final int RECORD_BYTES = 48;

    private static final int ALIKE = 1 << 31;
    private static final int ALIKE_BYTES = 4;

    private static final byte[] NO_ATTRIBUTES = {};
    private static final int NOWHERE = -1;

    private final ByteBuffer records;
    private final ByteBuffer view;
    private Session taker;
    private int start;
    private int end;
    private boolean hasCurrent;
    private int record; // That of the current flowfile, or of the one that it is like.
    private int alikeCount; // How far behind that one it comes.
    private int contentBytes;
    private long contentSize;
    private int following;

    /** Makes one of the default capacity. */
    public Batch() {
        this(DEFAULT_CAPACITY);
    }

    /** Makes one of so many bytes. Each flowfile takes up to 48 beside its attributes and content. */
    public Batch(int capacity) {
        if (capacity < RECORD_BYTES) {
            throw new IllegalArgumentException("a batch takes at least " + RECORD_BYTES + " bytes");
        }
        records = ByteBuffer.allocateDirect(capacity).order(ByteOrder.nativeOrder());
        view = records.asReadOnlyBuffer();
    }

    /** Adds a flowfile without attributes, or returns false if it has no room for that. */
    public boolean add(byte[] content) {
        int at = reserve(NO_ATTRIBUTES, content.length);
        if (at != NOWHERE) {
            records.put(at, content);
        }
        return at != NOWHERE;
    }

    /** Adds a flowfile of the buffer's remaining bytes, or returns false if it has no room for that. */
    public boolean add(ByteBuffer content, Map<String, String> attributes) {
        int size = content.remaining();
        int at = reserve(attributes.isEmpty() ? NO_ATTRIBUTES : Texts.pack(attributes, false), size);
        if (at != NOWHERE) {
            records.put(at, content, content.position(), size);
        }
        return at != NOWHERE;
    }

    /** Returns where the content goes. */
    private int reserve(byte[] attributes, int size) {
        long bytes = (long) RECORD_BYTES + attributes.length + size;
        if (bytes > records.capacity()) {
            throw new FlowringException(Reason.TOO_LARGE, "the flowfile is larger than the batch; put it alone");
        }
        if (bytes > records.capacity() - end) {
            return NOWHERE;
        }
        records.putInt(end + ATTRIBUTE_BYTES, attributes.length).putInt(end + CONTENT_BYTES, size);
        records.putLong(end + SIZE, size);
        if (attributes.length > 0) {
            records.put(end + RECORD_BYTES, attributes);
        }
        taker = null;
        end += (int) bytes;
        return end - size;
    }

    /** {@return whether it holds no flowfile} */
    public boolean isEmpty() {
        return start == end;
    }

    /** Empties it. */
    public void clear() {
        fill(null, 0);
    }

    /** Moves on to its next flowfile, or returns false after the last. */
    public boolean next() {
        hasCurrent = following < end;
        if (!hasCurrent) {
            return false;
        }
        int first = records.getInt(following);
        if ((first & ALIKE) != 0) {
            alikeCount++;
            contentBytes = first & ~ALIKE;
            contentSize = contentBytes;
            following += ALIKE_BYTES + contentBytes;
        } else {
            record = following;
            alikeCount = 0;
            contentBytes = records.getInt(record + CONTENT_BYTES);
            contentSize = records.getLong(record + SIZE);
            following += RECORD_BYTES + first + contentBytes;
        }
        return true;
    }

    /**
     * Gives the content of the current flowfile, as the remaining bytes of a direct buffer. That is a view of the
     * batch, and shows other content after any other call on it. Content of over 1 MiB is not in the batch, so for
     * that it throws {@link Reason#TOO_LARGE}: use {@link #flowfile}.
     */
    public ByteBuffer content() {
        if (contentBytes != contentSize()) {
            throw new FlowringException(
                Reason.TOO_LARGE, "content of over 1 MiB is not in the batch; read it through flowfile()");
        }
        return view.limit(following).position(following - contentBytes);
    }

    /** {@return the length of the current flowfile's content} */
    public long contentSize() {
        requireCurrent();
        return contentSize;
    }

    /** Copies the current flowfile of a take, with its id and attributes. It cannot be kept or transferred. */
    public Flowfile flowfile() {
        if (taker == null) {
            throw new IllegalStateException("only a batch as it was taken has ids");
        }
        requireCurrent();
        return new Flowfile(taker, records.slice(record, end - record).order(records.order()), alikeCount,
            records.slice(following - contentBytes, contentBytes));
    }

    private void requireCurrent() {
        if (!hasCurrent) {
            throw new IllegalStateException("there is no current flowfile; call next() first");
        }
    }

    int countMax() {
        return records.capacity() / RECORD_BYTES;
    }

    ByteBuffer room() {
        return records;
    }

    ByteBuffer bytes() {
        return records.slice(0, end);
    }

    /** How many of its bytes have been put. */
    int start() {
        return start;
    }

    void fill(Session session, int size) {
        taker = session;
        start = 0;
        end = size;
        following = 0;
        hasCurrent = false;
    }

    void dropTo(int offset) {
        if (offset >= end) {
            clear();
            return;
        }
        start = Math.max(start, offset); // A call that was refused outright answers 0.
        following = 0;
        for (boolean hasMore = true; hasMore && following < start;) {
            hasMore = next(); // The first that is left may be like one that has gone.
        }
        hasCurrent = false;
    }
}
