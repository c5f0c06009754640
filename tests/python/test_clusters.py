import multiprocessing
import threading

import flowring
from support import PATIENCE, Case, contents, eventually


def run_script(settings, text):
    with flowring.open(**settings) as node, node.session() as session:
        queue = node.queue("events", strategy="hash:key", consume=False)
        session.put_many(queue, [(text, {"key": str(key)}) for key in range(20)])
        session.commit()
        node.leave(timeout=PATIENCE)


class Registry:
    def __init__(self):
        self.values, self.epoch, self.during_write = {}, 1, lambda: None

    def read_state(self, key):
        return self.values.get(key, (b"", 0))

    def write_state(self, key, value, epoch, version):
        self.during_write()
        if (epoch, version) != (self.epoch, self.read_state(key)[1]):
            raise flowring.NotPrimaryError()
        self.values[key] = value, version + 1
        return version + 1


class Clusters(Case):
    def test_scripts_in_other_processes_join_put_and_leave(self):
        worker = self.member("worker")
        queue = worker.queue("events", strategy="hash:key")
        for method in ("spawn", "forkserver"):
            settings = self.settings("script", cluster_dir=self.home / "cluster")
            script = multiprocessing.get_context(method).Process(target=run_script, args=(settings, method.encode()))
            script.start()
            script.join()
            self.assertEqual(script.exitcode, 0)
            self.assertEqual(contents(self.take_all(worker.session(), queue)), [method.encode()] * 20)
            eventually(lambda: [member.id for member in worker.members()] == ["worker"])
        self.assertIn("script is a member", [event.message for event in worker.events(timeout=0)])

    def test_only_the_primary_gets_cluster_state_and_the_role_can_be_handed_on(self):
        a = self.member("a")
        eventually(lambda: a.status().primary)
        b = self.member("b")
        source, heir = a.session(), b.session()
        source.get_state("position", scope="cluster")
        source.set_state("position", b"7", scope="cluster")
        source.commit()
        self.assertRaises(flowring.NotPrimaryError, heir.get_state, "position", scope="cluster")
        self.assertEqual(heir.peek_state("position"), b"7")
        a.set_fitness("unfit", "its input is gone")
        eventually(lambda: b.status().primary and b.status().trouble == "a: its input is gone")
        self.assertEqual(heir.get_state("position", scope="cluster"), b"7")
        self.assertEqual((b.status().state, b.status().primary_epoch > 1, b.counters()["commits_fenced"]),
                         ("connected", True, 0))

    def test_a_full_queue_names_the_member_that_it_waits_for(self):
        a, _ = self.member("a"), self.member("b")
        eventually(lambda: [member.reachable for member in a.members()] == [True, True])
        queue, session = a.queue("events", strategy="node:to", max_count=1), a.session()
        session.put(queue, b"", {"to": "b"})
        session.commit()
        eventually(lambda: "not opened" in queue.status().note)
        self.assertEqual(queue.owner("b"), "b")
        self.assertRaisesRegex(flowring.FullError, "wait for b, which has not opened it", session.put, queue, b"",
                               {"to": "b"}, timeout=0)

    def hosted(self, id, registry):
        return self.enterContext(flowring.open_hosted(registry, **self.settings(id, secret_file=self.secret())))

    def test_hosted_nodes_keep_their_position_with_the_provider_which_fences_an_old_primary(self):
        registry = Registry()
        nodes = [self.hosted(id, registry) for id in "ab"]
        queues = [node.queue("events", strategy="node:to") for node in nodes]
        for node in nodes:
            node.set_members(flowring.Member(n.status().id, "127.0.0.1", n.status().balance_port) for n in nodes)
        old, new = (node.session() for node in nodes)
        nodes[0].set_primary("a", 1)
        old.get_state("position", scope="cluster")

        def advance(position):
            old.put(queues[0], position, {"to": "b"})
            old.set_state("position", position, scope="cluster")
            old.commit()

        advance(b"1")
        registry.epoch = 2
        self.assertRaises(flowring.NotPrimaryError, advance, b"2")
        nodes[1].set_primary("b", 2)
        self.assertEqual(new.get_state("position", scope="cluster"), b"1")
        self.assertEqual(contents(new.take(queues[1], timeout=PATIENCE)), [b"1"])
        self.assertRaisesRegex(ValueError, "port", nodes[0].set_members, [flowring.Member("c", "127.0.0.1", 70000)])
        self.assertRaisesRegex(ValueError, "state", nodes[0].set_members, [flowring.Member("c", "::1", 1, state="up")])

    def test_a_provider_that_raises_is_reported_and_one_may_even_close_its_node(self):
        registry, has_closed = Registry(), threading.Event()
        node = self.hosted("a", registry)
        registry.during_write = lambda: 1 / 0
        node.set_members([])
        node.set_primary("a", 1)
        self.assertRaises(flowring.Timeout, node.session().get_state, "k", scope="cluster", timeout=0)
        bulletin = next(event for event in node.events(timeout=PATIENCE) if event.kind == "bulletin")
        self.assertRegex(bulletin.message, "cannot write the cluster state .*ZeroDivisionError")

        registry.during_write = lambda: (node.close(), has_closed.set())
        self.assertTrue(has_closed.wait(PATIENCE))

        def reopens():
            try:
                return self.hosted("a", None)
            except flowring.InUseError:
                return None

        eventually(reopens)
