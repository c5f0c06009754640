import io
import random
import uuid
from datetime import timedelta

import flowring
from support import PATIENCE, Case, contents

MIB = 1 << 20


class Sessions(Case):
    def test_content_and_attributes_come_back_as_they_were_put_and_outlast_the_node(self):
        node, queue, session = self.filled()
        session.set_common_attributes({"shared": "1", "name": "hidden"})
        session.put(queue, b"\0\xff", {"name": "Zoë\0", "raw": b"\xff", "empty": ""})
        session.put_many(queue, [bytearray(b"b"), (memoryview(b"abc")[2:], {"n": "2"}), (b"", None)])
        session.commit()
        first, *rest = self.take_all(session, queue)
        node.close()
        self.assertEqual(contents([first, *rest]), [b"\0\xff", b"b", b"c", b""])
        self.assertEqual(first.attributes,
                         {"name": "Zoë\0", "raw": "\udcff", "empty": "", "shared": "1", "uuid": first.id})
        self.assertEqual((uuid.UUID(first.id).version, first.size, rest[1].attributes["n"]), (4, 2, "2"))

    def test_a_commit_acknowledges_only_what_the_iteration_gave(self):
        _, queue, session = self.filled(b"a", b"b", b"c")
        walk = session.take(queue)
        self.assertEqual(next(walk).content, b"a")
        session.commit()
        later = session.take(queue)
        self.assertEqual(list(walk), [])
        self.assertEqual([(f.content, f.possibly_seen) for f in later], [(b"b", False), (b"c", False)])

    def test_leaving_a_session_rolls_back(self):
        node, queue, other = self.filled(b"a")
        with node.session() as session:
            list(session.take(queue))
            session.put(queue, b"never")
        self.assertEqual([(f.content, f.possibly_seen, f.delivery_count) for f in self.take_all(other, queue)],
                         [(b"a", True, 2)])

    def test_timeouts_end_a_take_quietly_and_a_put_with_an_exception(self):
        _, queue, session = self.filled(max_count=1, stall_timeout=timedelta(seconds=1.5))
        self.assertFalse(list(session.take(queue, timeout=0.15)) or session.take_many(queue, timeout=0))
        session.put(queue, b"fills it")
        session.await_commit(session.begin_commit())
        with self.assertRaisesRegex(TimeoutError, "no room") as caught:
            session.put_many(queue, [b"a", b"b"], timeout=0.01)
        self.assertEqual((type(caught.exception), caught.exception.put_count), (flowring.FullError, 0))

    def test_many_items_keep_their_order_through_back_pressure_of_the_disk(self):
        items = [b"%d" % number * 100 for number in range(100_000)]
        _, queue, session = self.filled()
        left = items
        while left:
            try:
                session.put_many(queue, left, timeout=0)
                left = []
            except flowring.FullError as error:
                left = left[error.put_count:]
        session.commit()
        self.assertTrue(contents(self.take_all(session, queue)) == items)

    def test_flowfiles_with_only_common_attributes_have_their_own_ids_and_sizes_in_a_batch(self):
        _, queue, session = self.filled()
        session.set_common_attributes({"shared": "1"})
        session.put_many(queue, [(bytes(n % 300), {"own": "2"} if n % 500 == 7 else None) for n in range(3000)])
        session.commit()
        expected, taken = [], []
        while len(expected) < 3000:
            expected += session.take(queue, timeout=PATIENCE)
        session.rollback()
        while len(taken) < 3000:
            batch = session.take_many(queue, 700, timeout=PATIENCE)
            self.assertTrue(len(batch) <= 700 and batch.contents() == contents(batch))
            taken += batch
        self.assertTrue([(f.attributes, f.size, f.content) for f in taken] ==
                        [(f.attributes, f.size, f.content) for f in expected])

    def test_a_take_of_flowfiles_with_large_common_attributes_is_cut_short_and_loses_none(self):
        _, queue, session = self.filled()
        session.set_common_attributes({"large": "x" * 200_000})
        session.put_many(queue, [(b"%d" % number, {"own": "1"}) for number in range(100)])
        session.commit()
        first = session.take_many(queue)
        self.assertEqual(first.contents(), contents(first))
        session.commit()
        self.assertLess(len(first), 50)
        self.assertEqual([(int(f.content), f.possibly_seen) for f in [*first, *self.take_all(session, queue)]],
                         [(number, False) for number in range(100)])

    def test_large_content_streams_in_and_can_be_read_again_until_the_commit(self):
        content = random.Random(1).randbytes(3 * MIB + 5)
        _, queue, session = self.filled()
        session.put_stream(queue, io.BytesIO(content))
        session.put_stream(queue, [content[:10], content[10:]])
        session.put(queue, content)
        session.commit()
        flowfiles = []
        while len(flowfiles) < 3:
            flowfiles += session.take(queue, timeout=PATIENCE)
        with flowfiles[0].open() as file:
            file.seek(-7, io.SEEK_END)
            self.assertEqual(file.read(), content[-7:])
            file.seek(MIB - 2)
            self.assertEqual(file.read(4), content[MIB - 2:MIB + 2])
        self.assertTrue(flowfiles[1].content == content)
        session.commit()
        self.assertTrue(flowfiles[1].content == content)
        with self.assertRaisesRegex(flowring.InvalidError, "only until its session commits"):
            flowfiles[2].content

    def test_large_content_can_be_read_after_its_transfer(self):
        large = bytes(2 * MIB)
        node, queue, session = self.filled(large, b"small")
        flowfiles = []
        while len(flowfiles) < 2:
            for flowfile in session.take(queue, timeout=PATIENCE):
                session.transfer(flowfile, node.queue("next"))
                flowfiles.append(flowfile)
        self.assertTrue(contents(flowfiles) == [large, b"small"])
        session.commit()
        for content in large, b"small":
            self.assertTrue(session.take_many(node.queue("next"), 1, timeout=PATIENCE).contents() == [content])

    def test_the_contents_of_a_batch_include_large_ones(self):
        _, queue, session = self.filled(b"small", bytes(MIB + 1))
        self.assertEqual(list(map(len, session.take_many(queue).contents())), [5, MIB + 1])

    def test_a_stream_that_fails_partway_cannot_be_committed(self):
        def pieces():
            yield b"half"
            raise OSError("the input has gone")

        _, queue, session = self.filled()
        self.assertRaises(OSError, session.put_stream, queue, pieces())
        self.assertRaisesRegex(flowring.InvalidError, "roll back", session.commit)
        session.rollback()
        session.commit()
        self.assertEqual(queue.status().queued_count, 0)

    def test_kept_flowfiles_are_settled_one_by_one_or_adopted_and_transferred(self):
        node, queue, session = self.filled(b"acked", b"nacked", b"released", (b"adopted", {"old": "1"}), b"moved")
        done, kept = node.queue("done"), []
        for flowfile in session.take(queue):
            if flowfile.content == b"moved":
                session.transfer(flowfile, done)
            else:
                kept.append(flowfile.keep())
        session.commit()
        session.close()
        kept[0].ack()
        kept[1].nack(delay=3600)
        kept[2].release()
        with node.session() as other:
            self.assertRaisesRegex(flowring.InvalidError, "adopt it first", other.transfer, kept[3], done)
            other.adopt(kept[3])
            other.transfer(kept[3], done, {"old": None, "new": "2"})
            other.commit()
            self.assertEqual([(f.content, f.possibly_seen) for f in other.take(queue)], [(b"released", False)])
            other.commit()
            moved, adopted = self.take_all(other, done)
        self.assertEqual((moved.content, adopted.attributes), (b"moved", {"new": "2", "uuid": kept[3].id}))
        self.assertEqual(queue.status().queued_count, 1)

    def test_a_large_kept_flowfile_is_readable_after_its_session_has_gone(self):
        _, queue, session = self.filled(bytes(2 * MIB) + b"end")
        kept = next(session.take(queue)).keep()
        session.close()
        self.assertEqual(kept.content[-4:], b"\0end")

    def test_state_is_none_until_set_and_is_part_of_the_commit(self):
        _, _, session = self.filled()
        for scope in ("local", "cluster"):
            self.assertIsNone(session.get_state("k", scope=scope))
            for value, ends, expected in ((b"", session.commit, b""), (b"x", session.rollback, b""),
                                          (None, session.commit, None)):
                session.set_state("k", value, scope=scope)
                ends()
                self.assertEqual(session.get_state("k", scope=scope), expected)
        self.assertFalse(session.is_state_stale("k"))

    def test_mistakes_raise_with_the_cause(self):
        node, queue, session = self.filled(b"a", b"b")
        first, second = session.take_many(queue)
        for kind, text, mistake in [
            (ValueError, 'no setting "data-dri"', lambda: flowring.open(data_dri="x")),
            (flowring.InUseError, "data directory", lambda: self.alone()),
            (ValueError, "NUL", lambda: node.queue("q", strategy="local\0x")),
            (ValueError, "1 to 255 bytes", lambda: node.queue("a\0b")),
            (ValueError, "1 to 255 bytes", lambda: session.get_state("k" * 300, scope="local")),
            (ValueError, '"local" or "cluster"', lambda: session.get_state("k", scope="global")),
            (ValueError, "0 or more seconds", lambda: session.take(queue, timeout=float("nan"))),
            (ValueError, "at least 1", lambda: session.take(queue, -1)),
            (ValueError, "just given", first.keep),
            (ValueError, "keep it first", second.ack),
            (ValueError, "its own node", lambda: session.put(self.alone("b").queue("events"), b"")),
            (flowring.TooLargeError, "attributes", lambda: session.put(queue, b"", {str(n): "" for n in range(5000)})),
            (TypeError, "bytes-like", lambda: session.put(queue, "text")),
            (TypeError, "not None", lambda: session.put(queue, None)),
            (TypeError, "neither str nor bytes", lambda: session.put(queue, b"", {"n": 1})),
            (TypeError, "neither str nor bytes", lambda: session.put_many(queue, [(b"", {"n": None})])),
            (TypeError, "an item is", lambda: session.put_many(queue, [(b"",)])),
            (TypeError, "not a queue", lambda: session.put("events", b"")),
            (TypeError, "cannot create", flowring.Flowfile),
        ]:
            with self.subTest(text), self.assertRaisesRegex(kind, text):
                mistake()
        session.commit()
        self.assertEqual(queue.status().queued_count, 0)
