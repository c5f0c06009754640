package flowring;

import java.lang.ref.Cleaner;

/** Something of the library's. It keeps its node open. */
final class Handle {
    static final Handle NONE = new Handle(0, null);

    private static final Cleaner CLEANER = Cleaner.create();

    private final long number;
    private final Handle node;
    private Cleaner.Cleanable cleanable;

    Handle(long number, Handle node) {
        this.number = number;
        this.node = node;
    }

    /** One that is closed at the latest when it is collected. */
    static Handle owned(long number, Handle node, Runnable after) {
        Handle handle = new Handle(number, node);
        handle.cleanable = CLEANER.register(handle, () -> {
            close(number);
            after.run();
        });
        return handle;
    }

    /** Likewise, of the same node as this. */
    Handle beget(long child) {
        return owned(child, node != null ? node : this, () -> { });
    }

    long number() {
        return number;
    }

    Call call(Operation operation) {
        return new Call(operation, this);
    }

    void close() {
        cleanable.clean();
        if (node == null) {
            close(number); // Another thread may have begun that, and still be at it.
        }
    }

    /** An interrupt does not end it, since that is often the very reason for closing. */
    private static void close(long number) {
        Call call = new Handle(number, null).call(Operation.CLOSE);
        int status;
        do {
            status = call.attempt(Integer.MAX_VALUE);
        } while (status == Reason.AGAIN.status);
        call.check();
    }
}
