import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class CuratorEngineTest extends Support {
    private static final int LINES_PER_ROUND = 30_000;

    private final Map<String, Process> engines = new HashMap<>();
    private final List<String> lines = new ArrayList<>();
    private ServerCnxnFactory zookeeper;

    @AfterEach
    void stop() throws InterruptedException {
        for (Process engine : engines.values()) {
            engine.destroyForcibly().waitFor();
        }
        zookeeper.shutdown();
    }

    private void start(String id) throws Exception {
        engines.put(id, new ProcessBuilder(ProcessHandle.current().info().command().orElseThrow(), "-Xmx64m",
            "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dsession-timeout-ms=4000", "-cp",
            System.getProperty("java.class.path"), "CuratorEngine", "127.0.0.1:" + zookeeper.getLocalPort(), id,
            "" + secret(), "" + home.resolve("input"), "" + home).inheritIO().start());
    }

    /** An engine ends if its session does, as on a loaded machine, so it is restarted as a service would be. */
    private List<String> output() throws Exception {
        List<String> all = new ArrayList<>();
        for (String id : List.copyOf(engines.keySet())) {
            if (!engines.get(id).isAlive()) {
                start(id);
            }
            all.addAll(outputOf(id));
        }
        return all;
    }

    private List<String> outputOf(String id) throws Exception {
        Path path = home.resolve(id + ".out");
        return Files.exists(path) ? Files.readAllLines(path) : List.of();
    }

    private void addInput(int count) throws Exception {
        List<String> more = IntStream.range(lines.size(), lines.size() + count).mapToObj("%09d"::formatted).toList();
        Files.write(home.resolve("input"), more, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        lines.addAll(more);
    }

    @Test
    void everyLineIsWrittenOnceThoughTheLeaderAndThenAWorkerAreKilled() throws Exception {
        zookeeper = ServerCnxnFactory.createFactory(new InetSocketAddress("127.0.0.1", 0), 100);
        zookeeper.startup(new ZooKeeperServer(home.resolve("zk").toFile(), home.resolve("zk").toFile(), 500));
        addInput(1);
        start("leader");
        eventually(() -> output().size() == 1);
        start("second");
        start("third");
        eventually(() -> {
            addInput(3);
            return !output().isEmpty() && !outputOf("second").isEmpty() && !outputOf("third").isEmpty();
        });

        for (String victim : List.of("leader", "third")) {
            long before = Files.size(home.resolve(victim + ".out"));
            addInput(LINES_PER_ROUND);
            eventually(() -> Files.size(home.resolve(victim + ".out")) > before || output().size() >= lines.size());
            engines.get(victim).destroyForcibly().waitFor();
            start(victim);
            addInput(LINES_PER_ROUND);
            eventually(() -> output().size() >= lines.size());
        }
        // What a killed engine had written and not committed is there until that has started again.
        eventually(() -> output().stream().sorted().toList().equals(lines));
    }
}
