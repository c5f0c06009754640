package flowring;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** One call to the bridge: its arguments, and then its answer. */
final class Call {
    static final int COPY_BYTES_MAX = 256 << 10;

    /** The library cannot see an interrupt, so a long wait is made of short ones. */
    private static final long SLICE_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

    private static final byte[] NOTHING = {};
    private static final ThreadLocal<ByteBuffer> STAGE =
        ThreadLocal.withInitial(() -> ByteBuffer.allocateDirect(COPY_BYTES_MAX));

    private final Operation operation;
    private final Handle handle;
    private final long[] numbers = new long[2];
    private long other;
    private long number;
    private byte[] text;
    private ByteBuffer buffer;
    private byte[] array;
    private byte[] out;

    Call(Operation operation, Handle handle) {
        this.operation = operation;
        this.handle = handle;
    }

    Call other(long value) {
        other = value;
        return this;
    }

    Call number(long value) {
        number = value;
        return this;
    }

    Call text(byte[] value) {
        text = value;
        return this;
    }

    Call data(byte[] value) {
        array = value;
        return this;
    }

    /** The whole of a direct buffer that this package has made, so that its memory cannot go away. */
    Call data(ByteBuffer value) {
        buffer = value;
        return this;
    }

    /**
     * A copy of so many bytes from the buffer's position, which lasts until this thread's next. A caller's buffer may
     * have been freed or unmapped, which only the virtual machine's own reads survive.
     */
    Call copy(ByteBuffer value, int count) {
        return data(STAGE.get().slice(0, count).put(0, value, value.position(), count));
    }

    /** Returns the status. */
    int attempt(int timeoutMs) {
        try {
            out = Native.call(operation.number, handle.number(), other, number, text, buffer, array, timeoutMs,
                numbers);
            return (int) numbers[Native.STATUS];
        } finally {
            Reference.reachabilityFence(handle);
        }
    }

    /** For an operation that does not wait. */
    Call make() {
        attempt(0);
        return check();
    }

    Call await(Duration timeout) throws InterruptedException {
        repeat(this::attempt, timeout);
        return check();
    }

    /** Returns false, instead of throwing, if the time runs out. */
    boolean tryAwait(Duration timeout) throws InterruptedException {
        if (repeat(this::attempt, timeout) == Reason.AGAIN.status) {
            return false;
        }
        check();
        return true;
    }

    interface Attempt {
        int make(int timeoutMs);
    }

    static int repeat(Attempt attempt, Duration timeout) throws InterruptedException {
        long start = System.nanoTime();
        long limit = Math.max(0, TimeUnit.NANOSECONDS.convert(timeout));
        for (long left = limit;;) {
            if (Thread.interrupted()) {
                throw new InterruptedException();
            }
            int status = attempt.make((int) TimeUnit.NANOSECONDS.toMillis(Math.min(left, SLICE_NANOS) + 999_999));
            if (status != Reason.AGAIN.status && status != Reason.FULL.status) {
                return status;
            }
            left = limit - (System.nanoTime() - start);
            if (left <= 0) {
                return status;
            }
        }
    }

    Call check() {
        if (numbers[Native.STATUS] != 0) {
            throw FlowringException.of((int) numbers[Native.STATUS], Texts.decode(out()));
        }
        return this;
    }

    long result() {
        return numbers[Native.RESULT];
    }

    byte[] out() {
        return out != null ? out : NOTHING;
    }
}
