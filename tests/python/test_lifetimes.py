"""Closing, collecting, interrupting and forking, in any order."""

import contextlib
import copy
import gc
import itertools
import multiprocessing
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import flowring
from support import PATIENCE, Case, contents, eventually


def is_waiting(session):
    try:
        session.is_state_stale("k")
    except flowring.InvalidError as error:
        return "another thread" in str(error)
    return False


def take_despite_probes(session, queue):
    while True:
        with contextlib.suppress(flowring.InvalidError):
            return session.take(queue)


class Lifetimes(Case):
    def test_handles_may_be_closed_or_collected_in_any_order_and_nothing_is_lost(self):
        node, queue, session = self.filled(b"kept", b"taken")
        node.close()
        for order, closes in itertools.product(itertools.permutations(range(4)), (False, True)):
            node = flowring.open(**self.settings("a"))
            queue, session = node.queue("events"), node.session()
            kept = next(session.take(queue, 1)).keep()
            self.assertEqual(kept.content + next(session.take(queue, 1)).content, b"kepttaken")
            things = dict(enumerate([node, queue, session, kept]))
            del node, queue, session, kept
            for index in order:
                with contextlib.suppress(flowring.ClosedError):
                    if closes:
                        things[index].release() if index == 3 else things[index].close()
                del things[index]

    def test_what_is_closed_raises_however_often_its_place_is_used_again(self):
        node, queue, session = self.filled(b"a", b"b")
        settled, kept = (flowfile.keep() for flowfile in session.take(queue))
        settled.ack()
        session.close()
        others = [node.session() for _ in range(3)]
        for call in (settled.ack, settled.nack, session.commit, lambda: others[0].adopt(settled)):
            self.assertRaises(flowring.ClosedError, call)
        node.close()
        self.alone("b").session()
        for call in (kept.ack, queue.status, node.status, node.session, node.members, others[0].rollback):
            self.assertRaises(flowring.ClosedError, call)
        self.assertEqual(kept.content, b"b")
        self.assertRaisesRegex(TypeError, "another process", copy.copy, node)

    def test_a_kept_flowfile_that_is_dropped_comes_again(self):
        _, queue, session = self.filled(b"a")
        next(session.take(queue)).keep()
        gc.collect()
        self.assertEqual([f.delivery_count for f in session.take(queue, timeout=PATIENCE)], [2])

    def test_a_wait_lets_other_threads_run_and_ends_when_they_close_what_it_waits_on(self):
        for closed in range(3):
            node = self.alone(f"node-{closed}")
            queue, session = node.queue("events"), node.session()
            with ThreadPoolExecutor() as pool:
                waiter = pool.submit(take_despite_probes, session, queue)
                eventually(lambda: is_waiting(session))
                (node, queue, session)[closed].close()
                self.assertIsInstance(waiter.exception(PATIENCE), flowring.ClosedError)

    def test_threads_that_share_everything_get_only_exceptions(self):
        def meddle(seed):
            generator = random.Random(seed)
            for _ in range(1500):
                session, flowfile = generator.choice(sessions), generator.choice(flowfiles)
                with contextlib.suppress(flowring.Error):
                    generator.choice([
                        lambda: session.put(queue, bytes(generator.choice([1] * 50 + [1_100_000])), timeout=0),
                        lambda: flowfiles.append(next(session.take(queue, timeout=0), flowfile)),
                        lambda: session.commit(timeout=0),
                        lambda: session.adopt(flowfile),
                        lambda: session.transfer(flowfile, queue, timeout=0),
                        lambda: flowfile.open().read(),
                        lambda: flowfile.nack(0),
                        lambda: generator.random() < 0.05 and (session.close(), sessions.append(node.session())),
                        flowfile.keep, flowfile.ack, session.rollback,
                    ])()
                    del flowfiles[:-3], sessions[:-3]
            node.close()

        node = self.alone(durability="memory")
        queue, sessions = node.queue("events"), [node.session()]
        sessions[0].put(queue, b"first")
        sessions[0].commit()
        flowfiles = list(sessions[0].take(queue))
        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(list(pool.map(meddle, range(4))), [None] * 4)

    def test_ctrl_c_ends_a_wait_and_python_exits_cleanly_with_threads_waiting(self):
        program = """if True:
            import flowring, sys, threading
            node = flowring.open(data_dir=sys.argv[1])
            queue, session = node.queue("events"), node.session()
            threading.Thread(target=lambda: list(node.events()), daemon=True).start()
            session.put(queue, b"a")
            session.commit()
            kept = next(session.take(queue)).keep()
            try:
                print("waiting", flush=True)
                session.take(queue)
            except KeyboardInterrupt:
                print("interrupted")
        """
        with subprocess.Popen([sys.executable, "-c", program, self.home / "a"], stdout=subprocess.PIPE,
                              preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as child:
            self.addCleanup(child.kill)
            self.assertEqual(child.stdout.readline(), b"waiting\n")
            threading.Event().wait(0.05)
            child.send_signal(signal.SIGINT)
            self.assertEqual((child.communicate(timeout=PATIENCE)[0], child.returncode), (b"interrupted\n", 0))

    def test_a_forked_child_cannot_use_or_harm_its_parents_node_and_does_not_keep_it_open(self):
        def child():
            for call in (node.status, queue.status, kept.ack, session.commit, lambda: session.put(queue, b"x")):
                self.assertRaisesRegex(flowring.ClosedError, "forked", call)
            session.close()
            node.close()
            has_tried.set()
            may_end.wait(PATIENCE)

        context = multiprocessing.get_context("fork")
        has_tried, may_end = context.Event(), context.Event()
        node, queue, session = self.filled(b"kept")
        kept = next(session.take(queue)).keep()
        session.put(queue, b"parent")
        process = context.Process(target=child)
        process.start()
        self.assertTrue(has_tried.wait(PATIENCE))
        kept.ack()
        session.commit()
        node.close()
        node = self.alone()
        self.assertEqual(contents(self.take_all(node.session(), node.queue("events"))), [b"parent"])
        may_end.set()
        process.join()
        self.assertEqual(process.exitcode, 0)
