import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import flowring.Event;
import flowring.HostedNode;
import flowring.Node;
import flowring.NotPrimaryException;
import flowring.Provider;
import flowring.Queue;
import flowring.Reason;
import flowring.Session;
import flowring.Session.Scope;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.jupiter.api.Test;

class ClusterTest extends Support {
    private static final class Registry implements Provider {
        final Map<String, Stored> values = new ConcurrentHashMap<>();
        volatile long currentEpoch = 1;
        volatile boolean isDown;

        @Override
        public Stored readState(String key) throws IOException {
            if (isDown) {
                throw new IOException("the registry is down");
            }
            return values.getOrDefault(key, new Stored(new byte[0], 0));
        }

        @Override
        public long writeState(String key, byte[] value, long epoch, long version) throws IOException {
            if (epoch != currentEpoch || version != readState(key).version()) {
                throw new NotPrimaryException("too late");
            }
            values.put(key, new Stored(value, version + 1));
            return version + 1;
        }
    }

    private static String nextBulletin(Node node) throws InterruptedException {
        for (;;) {
            Event event = node.nextEvent(PATIENCE).orElseThrow();
            if (event.kind() == Event.Kind.BULLETIN) {
                return event.severity() + ": " + event.message();
            }
        }
    }

    @Test
    void aNodeThatOnlyPutsHandsOnItsRoleAndLeaves() throws Exception {
        Node script = member("script");
        eventually(() -> script.status().primary());
        Node worker = member("worker");
        Queue in = worker.queue("events", Map.of("strategy", "single-node"));
        Queue out = script.queue("events", Map.of("strategy", "single-node", "consume", false));
        commitWords(script.session(), out, "a b");
        script.setFitness(Node.Fitness.UNFIT, "it has finished");
        eventually(() -> worker.status().primary() && worker.status().trouble().equals("script: it has finished"));
        assertEquals("worker", out.owner("any"));
        script.leave(PATIENCE);
        eventually(() -> worker.members().stream().map(Node.MemberStatus::id).toList().equals(List.of("worker")));
        assertEquals("a b", drain(worker.session(), in));
        assertEquals(2, worker.counters().get("flowfiles_acked"));
    }

    @Test
    void hostedNodesKeepTheirPositionWithTheProviderWhichFencesAnOldPrimary() throws Exception {
        Registry registry = new Registry();
        HostedNode a = closedLater(HostedNode.open(settings("a", Map.of("secret-file", secret())), registry));
        HostedNode b = closedLater(HostedNode.open(settings("b", Map.of("secret-file", secret())), registry));
        List<HostedNode.Member> members = List.of(
            new HostedNode.Member("a", "127.0.0.1", a.status().balancePort(), true, Node.State.CONNECTED),
            new HostedNode.Member("b", "127.0.0.1", b.status().balancePort()));
        a.setMembers(members);
        b.setMembers(members);
        Queue out = a.queue("events", Map.of("consume", false));
        Queue in = b.queue("events");
        Session old = a.session();
        Session heir = b.session();
        a.setPrimary("a", 1);
        old.getState(Scope.CLUSTER, "position", PATIENCE);
        old.setState(Scope.CLUSTER, "position", bytes("1"));
        commitWords(old, out, "one");
        assertThrows(NotPrimaryException.class, () -> heir.getState(Scope.CLUSTER, "position", PATIENCE));
        assertArrayEquals(bytes("1"), heir.peekState("position", PATIENCE).orElseThrow());

        registry.currentEpoch = 2;
        old.setState(Scope.CLUSTER, "position", bytes("2"));
        assertThrows(NotPrimaryException.class, () -> commitWords(old, out, "two"));
        registry.isDown = true;
        b.setPrimary("b", 2);
        assertRefused(Reason.AGAIN, "time ran out", () -> heir.getState(Scope.CLUSTER, "position", Duration.ZERO));
        assertTrue(nextBulletin(b).matches("WARNING: cannot read .*the registry is down"));
        registry.isDown = false;
        assertArrayEquals(bytes("1"), heir.getState(Scope.CLUSTER, "position", PATIENCE).orElseThrow());
        eventually(() -> in.status().queuedCount() > 0);
        assertEquals("one", drain(heir, in));
    }
}
