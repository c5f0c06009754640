import contextlib
import os
import signal
import sqlite3
import subprocess
import sys

from support import PATIENCE, ROOT, Case, eventually


class Example(Case):
    def test_the_pool_loads_every_line_once_though_each_worker_is_killed(self):
        lines = [f"line {number // 2} {'x' * 200}" for number in range(40_000)]  # Each is there twice.
        (self.home / "input").write_text("".join(line + "\n" for line in lines))
        command = [sys.executable, ROOT / "examples/python/load_sqlite.py", "input", "lines.db", "work"]
        pool = self.enterContext(subprocess.Popen(command, cwd=self.home, stdout=subprocess.PIPE, text=True))
        self.addCleanup(pool.kill)
        pids = [int(pool.stdout.readline().split()[-1]) for _ in range(3)]
        database = self.enterContext(
            contextlib.closing(sqlite3.connect(self.home / "lines.db", timeout=PATIENCE, isolation_level=None)))

        def count():
            return database.execute("SELECT count(*) FROM lines").fetchone()[0]

        # The first primary is among them. The lock keeps the load from ending meanwhile.
        for pid in pids:
            before = count()
            eventually(lambda: count() > before or before == len(lines))
            database.execute("BEGIN IMMEDIATE")
            if count() < len(lines):
                os.kill(pid, signal.SIGKILL)
                self.assertRegex(pool.stdout.readline(), "worker-. is process")
            else:
                self.assertNotEqual(pid, pids[0], "it ended before any worker was killed")
            database.execute("COMMIT")

        self.assertEqual(pool.wait(2 * PATIENCE), 0)
        self.assertTrue(sorted(line for (line,) in database.execute("SELECT line FROM lines")) == sorted(lines))
