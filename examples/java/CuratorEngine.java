import flowring.Batch;
import flowring.HostedNode;
import flowring.Node;
import flowring.NotPrimaryException;
import flowring.Provider;
import flowring.Queue;
import flowring.Session;
import flowring.Session.Scope;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.IntBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorCompletionService;
import java.util.concurrent.Executors;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.data.Stat;

/**
 * Usage: CuratorEngine ZOOKEEPER ID SECRET_FILE INPUT WORK_DIR
 *
 * <p>A small engine that has its own membership and leadership, through Apache Curator, as NiFi does. The leader
 * follows the lines of INPUT, and every engine appends its share to WORK_DIR/ID.out, exactly once. It ends at any
 * failure, and is to be started again.
 */
public final class CuratorEngine implements Provider {
    private static final int SESSION_TIMEOUT_MS = Integer.getInteger("session-timeout-ms", 10_000);
    private static final int CHUNK_BYTES = 64 << 10;
    private static final Duration PAUSE = Duration.ofMillis(100);

    /** The znode that makes this engine the leader. ZooKeeper's number for its creation is the epoch. */
    private record Term(String path, long epoch) {}

    private final CuratorFramework curator;
    private final String id;
    private volatile Term term;

    private CuratorEngine(CuratorFramework curator, String id) {
        this.curator = curator;
        this.id = id;
    }

    // ---- Cluster state ----

    /** No write of an earlier run can land, since this one has waited for that session to end. */
    @Override
    public Stored readState(String key) throws Exception {
        Stat stat = new Stat();
        try {
            curator.getZookeeperClient().getZooKeeper().sync("/engine/state", (code, path, context) -> { }, null);
            return new Stored(curator.getData().storingStatIn(stat).forPath("/state/" + key), stat.getVersion() + 1L);
        } catch (KeeperException.NoNodeException e) {
            return new Stored(new byte[0], 0);
        }
    }

    @Override
    public long writeState(String key, byte[] value, long epoch, long version) throws Exception {
        Term now = term;
        if (now == null || now.epoch() != epoch) {
            throw new NotPrimaryException("that term is over");
        }
        try {
            curator.transaction().forOperations(curator.transactionOp().check().forPath(now.path()),
                version == 0 ? curator.transactionOp().create().forPath("/state/" + key, value)
                    : curator.transactionOp().setData().withVersion((int) version - 1).forPath("/state/" + key, value));
            return version + 1;
        } catch (KeeperException.NoNodeException | KeeperException.NodeExistsException
            | KeeperException.BadVersionException e) {
            throw new NotPrimaryException(e.getMessage());
        }
    }

    // ---- Members and the leader ----

    private void awaitEndOfLastRun() throws Exception {
        while (curator.checkExists().forPath("/running/" + id) != null) {
            Thread.sleep(PAUSE.toMillis());
        }
        curator.create().creatingParentsIfNeeded().withMode(CreateMode.EPHEMERAL).forPath("/running/" + id);
        curator.create().orSetData().forPath("/state");
    }

    /** A member stays one while it is down. Leaving it out would send its flowfiles elsewhere, as duplicates. */
    private List<HostedNode.Member> members() throws Exception {
        List<HostedNode.Member> members = new ArrayList<>();
        for (String member : curator.getChildren().forPath("/members")) {
            int port = (int) numberOf(curator.getData().forPath("/members/" + member));
            members.add(new HostedNode.Member(member, "127.0.0.1", port));
        }
        return members;
    }

    private Void coordinate(HostedNode node) throws Exception {
        curator.create().orSetData().creatingParentsIfNeeded()
            .forPath("/members/" + id, bytesOf(node.status().balancePort()));
        try (LeaderLatch latch = new LeaderLatch(curator, "/leader", id)) {
            latch.start();
            for (List<HostedNode.Member> known = List.of();;) {
                List<HostedNode.Member> members = members();
                if (!members.equals(known)) {
                    node.setMembers(members);
                    known = members;
                }
                String path = latch.hasLeadership() ? latch.getLastPathIsLeader() : null;
                Stat stat = path != null ? curator.checkExists().forPath(path) : null;
                term = stat != null ? new Term(path, stat.getCzxid()) : null;
                node.setPrimary(stat != null ? id : null, stat != null ? stat.getCzxid() : 0);
                node.nextEvent(PAUSE).ifPresent(event -> System.err.println(event.message()));
            }
        }
    }

    // ---- The flow ----

    private static byte[] bytesOf(long number) {
        return Long.toString(number).getBytes(StandardCharsets.US_ASCII);
    }

    private static long numberOf(byte[] bytes) {
        return Long.parseLong(new String(bytes, StandardCharsets.US_ASCII));
    }

    /** The lines and the position are one commit, so the next leader goes on from just there. */
    private static boolean readSome(Session session, Queue queue, FileChannel input) throws Exception {
        long position =
            session.getState(Scope.CLUSTER, "position", Node.FOREVER).map(CuratorEngine::numberOf).orElse(0L);
        ByteBuffer chunk = ByteBuffer.allocate(CHUNK_BYTES);
        int size = input.read(chunk, position);
        IntBuffer sizes = IntBuffer.allocate(CHUNK_BYTES);
        int start = 0;
        for (int end = 1; end <= size; end++) {
            if (chunk.get(end - 1) == '\n') {
                sizes.put(end - start);
                start = end;
            }
        }
        if (start == 0 && size == CHUNK_BYTES) {
            throw new IOException("a line is longer than " + CHUNK_BYTES + " bytes");
        }
        if (start > 0) {
            session.put(queue, chunk.flip(), sizes.flip(), Node.FOREVER);
            session.setState(Scope.CLUSTER, "position", bytesOf(position + start), size == CHUNK_BYTES);
            session.commit();
        }
        return start > 0;
    }

    private static Void runSource(Node node, Queue queue, Path path) throws Exception {
        try (Session session = node.session(); FileChannel input = FileChannel.open(path)) {
            while (true) {
                boolean hasRead = false;
                try {
                    hasRead = readSome(session, queue, input);
                } catch (NotPrimaryException e) {
                    session.rollback();
                }
                Thread.sleep(hasRead ? 0 : PAUSE.toMillis());
            }
        }
    }

    /** The file's length is committed with the take, so what lies beyond it will come again, and is cut off. */
    private static Void runSink(Node node, Queue queue, Path path) throws Exception {
        try (Session session = node.session();
             FileChannel output = FileChannel.open(path, StandardOpenOption.CREATE, StandardOpenOption.WRITE)) {
            Optional<byte[]> length = session.getState(Scope.LOCAL, "length", Node.FOREVER);
            if (!session.isStateStale("length")) {
                output.truncate(length.map(CuratorEngine::numberOf).orElse(0L));
            }
            output.position(output.size());
            for (Batch batch = new Batch(); session.take(queue, batch, Node.FOREVER); session.commit()) {
                while (batch.next()) {
                    for (ByteBuffer line = batch.content(); line.hasRemaining();) {
                        output.write(line);
                    }
                }
                output.force(false);
                session.setState(Scope.LOCAL, "length", bytesOf(output.position()));
            }
            return null;
        }
    }

    private void run(Path secretFile, Path input, Path workDir) throws Exception {
        awaitEndOfLastRun();
        Map<String, ?> settings =
            Map.of("id", id, "data-dir", workDir.resolve(id), "secret-file", secretFile, "balance-port", 0);
        try (HostedNode node = HostedNode.open(settings, this)) {
            Queue queue = node.queue("lines", Map.of("max-bytes", "1M"));
            ExecutorCompletionService<Void> tasks = new ExecutorCompletionService<>(Executors.newCachedThreadPool());
            List.<Callable<Void>>of(() -> coordinate(node), () -> runSource(node, queue, input),
                () -> runSink(node, queue, workDir.resolve(id + ".out"))).forEach(tasks::submit);
            tasks.take().get();
        }
    }

    /** Runs one engine until it fails. */
    public static void main(String[] arguments) {
        if (arguments.length != 5) {
            System.err.println("Usage: CuratorEngine ZOOKEEPER ID SECRET_FILE INPUT WORK_DIR");
            System.exit(2);
        }
        try (CuratorFramework curator = CuratorFrameworkFactory.builder().connectString(arguments[0])
                 .namespace("engine").sessionTimeoutMs(SESSION_TIMEOUT_MS).connectionTimeoutMs(SESSION_TIMEOUT_MS)
                 .ensembleTracker(false).retryPolicy(new RetryForever(100)).build()) {
            // With a new session, a write of the old one could land after a read.
            curator.getConnectionStateListenable().addListener((client, state) -> {
                if (state == ConnectionState.LOST) {
                    Runtime.getRuntime().halt(1);
                }
            });
            curator.start();
            new CuratorEngine(curator, arguments[1])
                .run(Path.of(arguments[2]), Path.of(arguments[3]), Path.of(arguments[4]));
        } catch (Exception e) {
            e.printStackTrace();
        }
        System.exit(1);
    }
}
