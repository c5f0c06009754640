#!/usr/bin/env python3
"""Usage: load_sqlite.py INPUT DATABASE WORK_DIR [WORKERS]

Loads each line of a file into an SQLite table exactly once, whichever processes are killed. Each worker of the pool is
a node. The one that is the primary also reads the file. Run it again with the same WORK_DIR to go on.
"""

import contextlib
import json
import multiprocessing
import multiprocessing.connection
import os
import sqlite3
import sys
import threading
import time
from pathlib import Path

import flowring

CHUNK_BYTES = 64 << 10
START = b'{"offset": 0, "count": 0, "is_done": false}'


def read_some(session: flowring.Session, queue: flowring.Queue, path: Path) -> bool:
    """The lines and the position are one commit, so the next primary goes on from just there."""
    position = json.loads(session.get_state("position", scope="cluster") or START)
    if position["is_done"]:
        return False
    with path.open("rb") as file:
        file.seek(position["offset"])
        lines = file.readlines(CHUNK_BYTES)
        position = {"offset": file.tell(), "count": position["count"] + len(lines), "is_done": not lines}
    session.put_many(queue, (line.rstrip(b"\r\n") for line in lines))
    session.set_state("position", json.dumps(position).encode(), scope="cluster", lags=bool(lines))
    session.commit()
    return True


def run_source(node: flowring.Node, queue: flowring.Queue, path: Path) -> None:
    try:
        with contextlib.suppress(flowring.ClosedError), node.session() as session:
            while True:
                try:
                    if not read_some(session, queue, path):
                        return
                except flowring.NotPrimaryError:
                    session.rollback()
                    time.sleep(0.1)
    except BaseException:
        node.close()  # The sink would wait for ever.
        raise


def is_all_loaded(session: flowring.Session, database: sqlite3.Connection) -> bool:
    position = json.loads(session.peek_state("position") or START)
    if not position["is_done"]:
        return False
    return bool(database.execute("SELECT count(*) FROM lines").fetchone()[0] >= position["count"])


def run_sink(node: flowring.Node, queue: flowring.Queue, database: sqlite3.Connection) -> None:
    """The database commits first. A flowfile that comes again has the same id, and so adds no row."""
    with node.session() as session:
        while (flowfiles := session.take_many(queue, 1000, timeout=0.2)) or not is_all_loaded(session, database):
            with database:
                rows = ((flowfile.id, flowfile.content.decode(errors="replace")) for flowfile in flowfiles)
                database.executemany("INSERT OR IGNORE INTO lines VALUES (?, ?)", rows)
            session.commit()


def die_with_supervisor() -> None:
    supervisor = multiprocessing.parent_process()
    if supervisor is not None:
        supervisor.join()
        os._exit(1)


def work(name: str, input_path: Path, database_path: Path, work_dir: Path) -> None:
    threading.Thread(target=die_with_supervisor, daemon=True).start()
    with (
        contextlib.closing(sqlite3.connect(database_path, timeout=600)) as database,
        flowring.open(id=name, data_dir=work_dir / name, cluster_dir=work_dir / "cluster", balance_port=0) as node,
    ):
        queue = node.queue("lines", max_bytes="1M")
        threading.Thread(target=run_source, args=(node, queue, input_path), daemon=True).start()
        run_sink(node, queue, database)


def supervise(input_path: Path, database_path: Path, work_dir: Path, worker_count: int) -> None:
    """A worker that is killed comes back under its name, since its flowfiles are in its data directory."""

    def start(name: str) -> multiprocessing.Process:
        worker = multiprocessing.Process(target=work, name=name, args=(name, input_path, database_path, work_dir))
        worker.start()
        print(f"{name} is process {worker.pid}", flush=True)
        return worker

    workers = [start(f"worker-{number}") for number in range(1, worker_count + 1)]
    while workers:
        multiprocessing.connection.wait([worker.sentinel for worker in workers])
        for worker in [worker for worker in workers if worker.exitcode is not None]:
            workers.remove(worker)
            if worker.exitcode is not None and worker.exitcode < 0:
                workers.append(start(worker.name))
            elif worker.exitcode != 0:
                print(f"{worker.name} has failed", file=sys.stderr, flush=True)
                os._exit(1)  # The others end with this process.


def main() -> None:
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    input_path, database_path, work_dir = map(Path, sys.argv[1:4])
    with contextlib.closing(sqlite3.connect(database_path)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE IF NOT EXISTS lines (id TEXT PRIMARY KEY, line TEXT)")
    supervise(input_path, database_path, work_dir, int(sys.argv[4]) if len(sys.argv) == 5 else 3)


if __name__ == "__main__":
    main()
