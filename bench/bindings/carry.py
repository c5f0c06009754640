"""Usage: carry.py flowring|zeromq send|receive LINK WORK_DIR WARMUP_SECONDS SECONDS MAX_BYTES

One end of a trial of scripts/compare-bindings. A sender goes on until it is killed. A receiver prints its rate.
"""

import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import zmq

import flowring

SIZE = 100
CONTENTS = [random.randbytes(SIZE) for _ in range(10_000)]  # A commit of about 1 MiB.
HIGH_WATER_MARK = 100_000


def run_flowring(is_sender: bool, link: str, work: Path, max_bytes: str) -> Iterator[int]:
    name = "sender" if is_sender else "receiver"
    node = flowring.open(
        id=name, data_dir=work / name, cluster_dir=work / "cluster", balance_port=0, durability="memory", link=link,
        send_only=is_sender, min_nodes=2,
    )
    queue, session = node.queue("trial", max_bytes=max_bytes), node.session()
    while True:
        if is_sender:
            session.put_many(queue, CONTENTS)
        else:
            yield sum(map(len, session.take_many(queue).contents()))
        session.begin_commit()


def run_zeromq(is_sender: bool, link: str, work: Path) -> Iterator[int]:
    """It copies, which for messages this small is its faster way."""
    socket = zmq.Context().socket(zmq.PUSH if is_sender else zmq.PULL)
    socket.hwm = HIGH_WATER_MARK
    send, receive, address = socket.send, socket.recv, work / "address"
    if is_sender:
        while not address.exists():
            time.sleep(0.01)
        socket.connect(address.read_text())
    else:
        socket.bind("tcp://127.0.0.1:*" if link == "tcp" else f"ipc://{work}/socket")
        (work / "bound").write_bytes(bytes(socket.last_endpoint))  # type: ignore[arg-type]
        (work / "bound").rename(address)
    while True:
        if is_sender:
            for content in CONTENTS:
                send(content)
        else:
            yield sum(len(receive()) for _ in CONTENTS)


def count_for(seconds: float, sizes: Iterator[int]) -> float:
    start, total = time.monotonic(), 0
    while (elapsed := time.monotonic() - start) < seconds:
        total += next(sizes)
    return total / SIZE / elapsed


def main() -> None:
    transport, role, link, work, warmup, seconds, max_bytes = sys.argv[1:]
    ends = role == "send", link, Path(work)
    sizes = run_flowring(*ends, max_bytes) if transport == "flowring" else run_zeromq(*ends)
    next(sizes)
    count_for(float(warmup), sizes)
    print(round(count_for(float(seconds), sizes)))


if __name__ == "__main__":
    main()
