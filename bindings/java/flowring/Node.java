package flowring;

import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** A member of a cluster, with a data directory and ports of its own. Any thread may use it. */
public class Node implements AutoCloseable {
    /** As a timeout, waits for as long as it takes. */
    public static final Duration FOREVER = ChronoUnit.FOREVER.getDuration();

    /** Enough for the coordinator to answer, however little of the timeout is left. */

    private static final int END = 3;

    /** Only a connected node takes puts, receives flowfiles and stands for primary. */
    public enum State { CONNECTED, CONNECTING, DISCONNECTED, OFFLOADING, OFFLOADED, REMOVED }

    /** The primary's role goes to the member that has most use for it. */
    public enum Fitness { FIT, NEEDED, UNFIT }

    /** How a node is. An id is empty while nobody has that role, and the trouble while there is none. */
    public record Status(String id, State state, boolean primary, String primaryId, long primaryEpoch,
        boolean coordinator, String coordinatorId, int balancePort, boolean diskFull, String copyState,
        String trouble) {}

    /** How a member is, as of its last heartbeat. A hosted node knows what only it holds. */
    public record MemberStatus(String id, State state, String address, boolean sendOnly, boolean reachable,
        boolean primary, long heldCount, long heldBytes, String note, String trouble) {}

    final Handle handle;
    private final Map<String, Long> queueNumbers = new HashMap<>();

    Node(Handle handle) {
        this.handle = handle;
    }

    /**
     * Opens a node, alone or in the cluster that {@code cluster-dir} or {@code zookeeper} names.
     *
     * @param settings the library's, by their names, each as its {@code toString} spells it
     */
    public static Node open(Map<String, ?> settings) {
        long number = Handle.NONE.call(Operation.OPEN).data(Texts.pack(settings, false)).make().result();
        return new Node(Handle.owned(number, null, () -> { }));
    }

    /** Opens this node's share of a queue, with the default settings. */
    public Queue queue(String name) {
        return queue(name, Map.of());
    }

    /** Opens this node's share of a queue. Opening it again replaces all of its settings. */
    public Queue queue(String name, Map<String, ?> settings) {
        Call call = handle.call(Operation.OPEN_QUEUE).text(Texts.encode(name)).data(Texts.pack(settings, false));
        synchronized (queueNumbers) {
            queueNumbers.put(name, call.other(queueNumbers.getOrDefault(name, 0L)).make().result());
        }
        return new Queue(new Handle(call.result(), handle));
    }

    /** Makes a session. Give each thread its own. */
    public Session session() {
        return new Session(handle.beget(handle.call(Operation.CREATE_SESSION).make().result()));
    }

    /** Says how this node is, or throws the error that has stopped it. */
    public Status status() {
        Texts.Fields now = new Texts.Fields(handle.call(Operation.NODE_STATUS).make().out());
        return new Status(now.text("id"), now.choice("state", State.class), now.flag("primary"),
            now.text("primary_id"), now.number("primary_epoch"), now.flag("coordinator"), now.text("coordinator_id"),
            (int) now.number("balance_port"), now.flag("disk_full"), now.text("copy_state"), now.text("trouble"));
    }

    /** {@return every member, up or down} */
    public List<MemberStatus> members() {
        List<MemberStatus> members = new ArrayList<>();
        Call call = handle.call(Operation.MEMBER_STATUS);
        while (call.number(members.size()).attempt(0) != END) {
            Texts.Fields now = new Texts.Fields(call.check().out());
            members.add(new MemberStatus(now.text("id"), now.choice("state", State.class), now.text("address"),
                now.flag("send_only"), now.flag("reachable"), now.flag("primary"), now.number("held_count"),
                now.number("held_bytes"), now.text("note"), now.text("trouble")));
        }
        return members;
    }

    /** {@return what the node has counted since it was opened} */
    public Map<String, Long> counters() {
        Map<String, Long> counters = new LinkedHashMap<>();
        Texts.unpack(handle.call(Operation.COUNTERS).make().out())
            .forEach((name, value) -> counters.put(name, Long.parseUnsignedLong(value)));
        return counters;
    }

    /** Takes the oldest event, or gives none after the timeout. A node keeps its last 128. Log them. */
    public Optional<Event> nextEvent(Duration timeout) throws InterruptedException {
        Call call = handle.call(Operation.NEXT_EVENT);
        if (!call.tryAwait(timeout)) {
            return Optional.empty();
        }
        Texts.Fields event = new Texts.Fields(call.out());
        return Optional.of(new Event(event.choice("kind", Event.Kind.class),
            event.choice("severity", Event.Severity.class), event.text("message")));
    }

    /** Asks for the primary's role, or hands it on. The trouble is for every member's status, and may be empty. */
    public void setFitness(Fitness fitness, String trouble) {
        handle.call(Operation.SET_FITNESS).number(fitness.ordinal()).text(Texts.encode(trouble)).make();
    }

    /**
     * Hands on all that this node holds, takes it out of its cluster, and closes it. End the sessions' work first.
     * After {@link Reason#AGAIN}, which says what it waits for, the node is still open, to try again.
     */
    public void leave(Duration timeout) throws InterruptedException {
        handle.call(Operation.LEAVE).await(timeout);
        close();
    }

    /** Ends every wait and session, and nacks what is kept. The node stays a member, and its flowfiles wait. */
    @Override
    public void close() {
        handle.close();
    }
}
