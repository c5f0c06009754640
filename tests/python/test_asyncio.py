import asyncio
import unittest

import flowring
from support import PATIENCE, Case, contents


class Asyncio(Case, unittest.IsolatedAsyncioTestCase):
    async def test_a_producer_and_a_consumer_share_one_thread_through_back_pressure(self):
        node = self.alone()
        queue = node.queue("events", max_count=5)
        items = [b"%d" % number for number in range(100)]

        async def produce():
            async with node.async_session() as session:
                for start in range(0, len(items), 10):
                    await session.put_many(queue, items[start:start + 10])
                    await session.await_commit(await session.begin_commit())

        async def consume():
            taken = []
            async with node.async_session() as session:
                while len(taken) < len(items):
                    taken += await session.take_many(queue, 3)
                    await session.commit()
            return contents(taken)

        self.assertEqual((await asyncio.wait_for(asyncio.gather(consume(), produce()), PATIENCE))[0], items)

    async def test_streams_transfers_state_and_events_can_be_awaited(self):
        async def pieces():
            for piece in (b"a", b"b"):
                yield piece

        node = self.member("a")
        queue, done, session = node.queue("events"), node.queue("done"), node.async_session()
        async for event in node.async_events(timeout=PATIENCE):
            if event.kind == "roles" and "a is the primary" in event.message:
                break
        self.assertIsNone(await session.get_state("k", scope="cluster"))
        await session.put_stream(queue, pieces())
        session.set_state("k", b"v", scope="cluster")
        await session.commit()
        await session.transfer(next(await session.take(queue)), done)
        await session.put(done, b"c")
        await session.commit()
        self.assertEqual(await session.peek_state("k"), b"v")
        self.assertEqual(contents(await session.take(done)), [b"ab", b"c"])

    async def test_a_wait_ends_by_its_timeout_by_cancelling_or_by_closing(self):
        node = self.alone()
        queue = node.queue("events")
        for closes_node in (False, True):
            session = node.async_session()
            self.assertFalse(await session.take_many(queue, timeout=0.02))
            with self.assertRaises(TimeoutError):
                await asyncio.wait_for(session.take(queue), 0.02)
            waiter = asyncio.create_task(session.take(queue))
            for _ in range(3):
                await asyncio.sleep(0)
            with self.assertRaisesRegex(flowring.InvalidError, "another task"):
                await session.commit()
            (node if closes_node else session).close()
            with self.assertRaises(flowring.ClosedError):
                await asyncio.wait_for(waiter, PATIENCE)

    async def test_a_producer_that_never_waits_lets_other_tasks_run(self):
        node = self.alone(durability="memory")
        async with node.async_session() as session:
            for commit in session.commit, session.begin_commit:
                other = asyncio.create_task(asyncio.sleep(0))
                for _ in range(3):
                    await session.put(node.queue("events"), b"a")
                    await commit()
                self.assertTrue(other.done())

    async def test_a_timeout_works_while_a_cancelled_task_cleans_up(self):
        node = self.alone()
        queue, session = node.queue("events"), node.async_session()

        async def consume():
            try:
                await session.take(queue)
            except asyncio.CancelledError:
                return list(await session.take(queue, timeout=0.01))

        task = asyncio.create_task(consume())
        await asyncio.sleep(0.01)
        task.cancel()
        self.assertEqual(await task, [])
