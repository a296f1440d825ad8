"""What the agent asks Ray again and again must not cost more as the cluster's history grows."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

from rayplex.agent import pace, roster
from rayplex.agent.private.cluster import RayNode
from rayplex.agent.private.owners import Owners


def node(node_id, **fields):
    return replace(RayNode(node_id, "a", "host", "ip", True, False, {}, False, False, "ip:1", "ip:2", False), **fields)


class NodeTable:
    def __init__(self, *nodes):
        self.rows = {each.id: each for each in nodes}
        self.sent = []

    async def nodes(self, only=(), alive=True):
        found = [each for each in self.rows.values() if each.alive == alive and (not only or each.id in only)]
        self.sent += [each.id for each in found]
        return found


def test_a_dead_node_is_read_once_and_stays_known(monkeypatch):
    monkeypatch.setattr(roster, "MOST_DEAD", 2)
    table = NodeTable(node("old", alive=False), node("idle"), node("forgotten"), node("stays"))
    known = roster.Roster(table)
    asyncio.run(known.refresh())
    assert (list(known.alive), list(known.dead)) == (["idle", "forgotten", "stays"], ["old"])

    table.rows["idle"] = node("idle", alive=False, retired=True)
    del table.rows["forgotten"]
    table.sent.clear()
    for _ in range(2):
        asyncio.run(known.refresh())
    assert table.sent == ["stays", "idle", "stays"]
    assert [(each.id, each.alive, each.retired) for each in known.dead.values()] == [
        ("idle", False, True),
        ("forgotten", False, False),
    ]


def test_a_slow_answer_puts_the_next_question_off_but_not_for_long(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(pace, "time", clock)
    paced, rests = pace.Pace(1), []
    for takes in (0, 0.125, 8):
        began = clock.now
        with paced.asking():
            clock.now += takes
        while not paced.due:
            clock.now += 0.125
        rests.append(clock.now - began)
    assert rests == [1, 0.125 * pace.REST_FACTOR, pace.MOST_REST_S]


def test_the_job_table_is_read_only_for_jobs_not_seen_before():
    def job(job_id, namespace):
        return SimpleNamespace(job_id=job_id, config=SimpleNamespace(metadata={}, ray_namespace=namespace))

    async def job_table(only):
        reads.append(only)
        table = [job(b"\1", "theirs"), job(b"\2", "_ray_internal_dashboard"), job(b"\3", "theirs")]
        return [each for each in table if only in (None, each.job_id.hex())]

    reads, owners = [], Owners(SimpleNamespace(job_table=job_table))
    for job_ids in ([], [b"\1", b"\2"], [b"\2"], [b"\1", b"\3"], [b"\1", b"\2", b"\3"]):
        found = asyncio.run(owners.of(job_ids))
    assert reads == [None, "03"]
    assert [each.is_outsider for each in found.values()] == [True, False, True]
