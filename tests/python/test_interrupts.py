"""Ctrl-C and the interpreter's exit, at the worst moments."""

import subprocess
import sys
import threading
from unittest import mock

import flowring
from support import PATIENCE, Case

HOSTED = """
import _thread, flowring, sys, threading, time

class Provider:
    is_asked = threading.Event()

    def read_state(self, key):
        self.is_asked.set()
        self.dawdle()
        return b"", 0

def open_asked(dawdle):
    Provider.dawdle = staticmethod(dawdle)
    node = flowring.open_hosted(Provider(), id="a", data_dir=sys.argv[1], balance_port=0, secret_file=sys.argv[2])
    node.set_members([])
    node.set_primary("a", 1)
    session = node.session()
    try:
        session.get_state("k", scope="cluster", timeout=0)
    except flowring.Timeout:
        Provider.is_asked.wait()
    return node
"""


class Interrupts(Case):
    def run_program(self, program):
        ended = subprocess.run([sys.executable, "-c", program, self.home / "a", self.secret()], capture_output=True,
                               timeout=PATIENCE, text=True)
        self.assertEqual(ended.returncode, 0, ended.stderr)
        return ended.stdout

    def test_a_take_that_is_interrupted_cannot_be_committed(self):
        _, queue, session = self.filled(b"a", b"b", b"c")
        for target, take in [("flowring._work.Batch", lambda: session.take_many(queue)),
                             ("flowring._native.unpack_flowfiles", lambda: next(session.take(queue)))]:
            with mock.patch(target, side_effect=KeyboardInterrupt):
                self.assertRaises(KeyboardInterrupt, take)
            self.assertRaisesRegex(flowring.InvalidError, "roll back", session.commit)
            self.assertRaisesRegex(flowring.InvalidError, "roll back", session.begin_commit)
            session.rollback()
        self.assertEqual(len(self.take_all(session, queue)), 3)

    def test_an_open_that_is_interrupted_leaves_no_node(self):
        self.assertEqual(self.run_program("""if True:
            import flowring, signal, sys
            def interrupt(number, frame):
                if frame.f_code.co_name == "__init__" and frame.f_locals.get("answers"):
                    signal.setitimer(signal.ITIMER_REAL, 0)
                    raise KeyboardInterrupt
            signal.signal(signal.SIGALRM, interrupt)
            signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
            try:
                while True:
                    flowring.open(data_dir=sys.argv[1]).close()
            except KeyboardInterrupt:
                flowring.open(data_dir=sys.argv[1]).close()
                print("opened again")
        """), "opened again\n")

    def test_handlers_at_exit_find_their_node_open_and_can_close_it(self):
        self.assertEqual(self.run_program("""if True:
            import atexit, flowring, sys
            @atexit.register
            def flush():
                with node, node.session() as session:
                    session.put(node.queue("events"), b"last")
                    session.commit()
                for _ in range(2):
                    with flowring.open(data_dir=sys.argv[1]) as again:
                        print(again.queue("events").status().queued_count)
            node = flowring.open(data_dir=sys.argv[1])
        """), "1\n1\n")

    def test_a_close_waits_for_one_that_another_thread_has_begun(self):
        entered, may_return = threading.Event(), threading.Event()
        provider = mock.Mock(read_state=lambda key: (entered.set(), may_return.wait(PATIENCE), (b"", 0))[-1])
        node = flowring.open_hosted(provider, **self.settings("a", secret_file=self.secret()))
        node.set_members([])
        node.set_primary("a", 1)
        session = node.session()
        self.assertRaises(flowring.Timeout, session.get_state, "k", scope="cluster", timeout=0)
        self.assertTrue(entered.wait(PATIENCE))
        threading.Thread(target=node.close).start()
        list(node.events())
        threading.Timer(0.2, may_return.set).start()
        node.close()
        self.alone("a")

    def test_python_exits_cleanly_while_a_provider_closes_its_node(self):
        self.run_program(HOSTED + """
is_open = threading.Event()
node = open_asked(lambda: (is_open.wait(), node.close(), time.sleep(0.3)))
is_open.set()
list(node.events())
""")

    def test_ctrl_c_ends_a_close_and_an_exit_that_a_provider_holds_up(self):
        self.assertEqual(self.run_program(HOSTED + """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
node = open_asked(lambda: [time.sleep(0.001) for _ in iter(int, 1)])

def press_ctrl_c_soon():
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.daemon = True
    timer.start()

try:
    press_ctrl_c_soon()
    node.close()
except KeyboardInterrupt:
    print("interrupted")
import atexit
atexit.register(press_ctrl_c_soon)
"""), "interrupted\n")
