import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import flowring

PATIENCE = 60
ROOT = Path(__file__).parents[2]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return result


def contents(flowfiles):
    return [flowfile.content for flowfile in flowfiles]


class Case(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="flowring-test-")))

    def settings(self, id, **more):
        return dict(id=id, data_dir=self.home / id, balance_port=0, **more)

    def alone(self, id="a", **more):
        return self.enterContext(flowring.open(**self.settings(id, **more)))

    def member(self, id, **more):
        return self.alone(id, cluster_dir=self.home / "cluster", **more)

    def secret(self):
        path = self.home / "secret"
        if not path.exists():
            subprocess.run([os.environ["FLOWRING_PROGRAM"], "secret", "create", "--secret-file", path], check=True,
                           capture_output=True)
        return path

    def filled(self, *items, **queue_settings):
        """A node that is alone, its queue with those items in it, and a session."""
        node = self.alone()
        queue, session = node.queue("events", **queue_settings), node.session()
        session.put_many(queue, items)
        session.commit()
        return node, queue, session

    def take_all(self, session, queue):
        flowfiles = []
        while len(flowfiles) < queue.status().queued_count:
            flowfiles += session.take_many(queue, timeout=PATIENCE)
        session.commit()
        return flowfiles
