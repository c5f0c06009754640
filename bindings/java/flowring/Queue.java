package flowring;

/** This node's share of a cluster-wide queue, from {@link Node#queue}. Any thread may use it. */
public final class Queue {
    /** The committed flowfiles on this node. The note names a member that some of them wait for, or is empty. */
    public record Status(long queuedCount, long queuedBytes, long outboundCount, long outboundBytes, long inDoubtCount,
        String note) {}

    final Handle handle;

    Queue(Handle handle) {
        this.handle = handle;
    }

    /** {@return what it holds} */
    public Status status() {
        Texts.Fields now = new Texts.Fields(handle.call(Operation.QUEUE_STATUS).make().out());
        return new Status(now.number("queued_count"), now.number("queued_bytes"), now.number("outbound_count"),
            now.number("outbound_bytes"), now.number("in_doubt_count"), now.text("note"));
    }

    /** Gives the id of the node that a flowfile with that key would go to now, or throws {@link Reason#AGAIN}. */
    public String owner(String key) {
        return Texts.decode(handle.call(Operation.KEY_OWNER).text(Texts.encode(key)).make().out());
    }

    /** Has peers stop sending to it. What it holds waits until it is opened again. */
    public void close() {
        handle.call(Operation.CLOSE_QUEUE).make();
    }
}
