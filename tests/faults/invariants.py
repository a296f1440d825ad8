"""What must hold after every fault."""

import bisect
import itertools
import re
import signal
import socket
import time
from collections import Counter, defaultdict

import psutil

from rayplex.client import UnavailableError
from rayplex.core.names import PRIMARY
from rayplex.runtime.membership import TAG_PREFIX
from tests.faults import witnesses
from tests.faults.workload import OUTCOMES, RETRIES

SETTLE_S = 60
LINGER_MS = 10_000


class Invariants:
    def __init__(self, arena):
        self._arena = arena
        self._ended = {}
        self._usual_processes = {}
        self._checked_ms = 0

    def check(self, ended):
        """`ended` has what users have waited for since the last check.

        Returns the virtual clusters that have held, since then, a node that is now gone.
        """
        self._ended.update({each.name: each for each in ended})
        deadline = time.monotonic() + SETTLE_S
        while True:
            try:
                alive = self._check_at_rest()
                break
            except (AssertionError, UnavailableError, psutil.NoSuchProcess, OSError):
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.2)
        assert self._arena.exit_codes <= {0, -signal.SIGKILL, -signal.SIGTERM}, "The server has crashed by itself."
        lines, holdings = witnesses.ledger(self._arena), witnesses.holdings(self._arena)
        check_starts(lines, self._ended)
        check_placement(lines, self._ended, holdings)
        since_ms, self._checked_ms = self._checked_ms, time.time() * 1000
        return {
            holder for node, holder, _, until_ms in holdings if node not in alive and (until_ms or since_ms) >= since_ms
        }

    def check_nothing_is_lost(self):
        stored = {each.metadata.get("name"): each.status for each in self._arena.client.list_jobs(limit=10_000)}
        stored |= {each.task: each.status for each in self._arena.client.list_runs(limit=10_000)}
        assert not (lost := [name for name, each in self._ended.items() if stored.get(name) != each.status]), lost

    def _check_at_rest(self):
        nodes = self._check_nothing_is_in_transition()
        ray = witnesses.ask_ray(self._arena)
        check_tags({each.node_id: each.holder for each in nodes}, ray)
        assert not ray.unfinished, f"Ray still has {ray.unfinished}."
        assert not ray.our_keys, f"The GCS still has {ray.our_keys}."
        self._check_processes(len(nodes))
        return set(ray.totals)

    def _check_nothing_is_in_transition(self):
        client = self._arena.client
        clusters = [(each.name, each.status, each.message) for each in client.list_clusters()]
        assert clusters == [("default", "READY", None)], f"The clusters are {clusters}."
        tree = {each.virtual_cluster_id: each for each in client.list_virtual_clusters(detail=True)}
        assert set(tree) == {PRIMARY, "ads", "lab"}, f"The virtual clusters are {set(tree)}."
        for name in ("ads", "lab"):
            assert tree[name].replica_sets == tree[name].policy.get("min_replica_sets", {}), tree[name]
        nodes, groups = client.list_nodes(), client.get_cluster().spec.worker_groups
        assert {each.state for each in nodes} == {"idle"}, nodes
        assert Counter(each.type for each in nodes) == {each.name: each.count for each in groups}, nodes
        assert all(each.finished for each in client.list_jobs(limit=20))
        return nodes

    def _check_processes(self, workers):
        arena = self._arena
        assert [each.name for each in (arena.home / "clusters").iterdir()] == [arena.uid], "A folder is left."
        assert not (drafts := list(arena.cluster_folder.glob(".*"))), f"Half-written files are left: {drafts}"
        # Each of the five workers that there can be keeps the logs of its last start too.
        assert len(list((arena.cluster_folder / "ray").glob("*/"))) <= 11, "Folders of ended nodes are piling up."
        roots = {each.stem: arena.process(each.stem) for each in arena.cluster_folder.glob("*.process")}
        assert len(roots) == workers + 2, f"Processes are recorded for {sorted(roots)}."
        everything = witnesses.other_processes()
        families = {name: everything & {root, *root.children(recursive=True)} for name, root in roots.items()}
        strays = everything.difference(*families.values(), [psutil.Process(arena.running.pid)])
        assert not strays, f"These belong to no node: {witnesses.describe(strays)}"
        of_jobs = {each["pid"] for each in witnesses.ledger(arena)}
        assert not (left := [each for each in everything if each.pid in of_jobs]), witnesses.describe(left)
        for name, family in families.items():
            # Ray keeps an unused worker for each CPU, such as one that it started for a job that was then stopped.
            family -= set([each for each in family if each.name() == "ray::IDLE"][:2])
            usual = self._usual_processes.get(kind := name.partition("-")[0], len(family))
            assert 0 < len(family) <= usual, f"The {name} has had {usual} processes, not {witnesses.describe(family)}"
            self._usual_processes[kind] = usual
            if kind != "agent":
                with socket.socket(socket.AF_UNIX) as fork_server:
                    fork_server.connect(str((arena.cluster_folder / f"{name}.ray").resolve() / "fork"))


def check_outcome(job, lost_a_node, disk_was_full):
    assert job.attempts <= 1 + RETRIES * (lost_a_node and job.may_retry), f"A job was started again: {job}"
    # One that is to fail anyway, or to be stopped, cannot be told from one that a fault has ended.
    if lost_a_node and job.status == "FAILED" and not (job.may_retry and OUTCOMES[job.kind] == "SUCCEEDED"):
        assert job.message, f"It failed with no reason: {job}"
        return
    if disk_was_full and job.status == "FAILED" and not job.log and "No space left" in job.message:
        return
    assert job.status == OUTCOMES[job.kind], f"A job has the wrong outcome: {job}"
    # The end of a log is lost with the node that has it.
    if job.kind != "endless" and not lost_a_node:
        assert job.log.count("The job begins.") == 1, f"Its log does not begin once: {job}"
        assert (ending := re.search(r"The job ends after (\d+) lines", job.log)), f"Its log has no end: {job}"
        numbers = list(map(int, re.findall(r"^Line (\d+)\.$", job.log, re.MULTILINE)))
        assert numbers == list(range(int(ending[1]))), f"Its log is not whole: {job}"


def check_starts(lines, ended):
    starts = Counter((each["job"], each["attempt"]) for each in lines if "attempt" in each)
    assert not (twice := [each for each, count in starts.items() if count > 1]), f"Started twice: {twice}"
    for name, count in Counter(name for name, _ in starts).items():
        assert count <= ended[name].attempts, f"It was started {count} times: {ended[name]}"
    worked = {each["job"] for each in lines if "node" in each}
    assert not (
        unseen := [each for each in ended.values() if each.status == "SUCCEEDED" and each.name not in worked]
    ), f"These succeeded without running: {unseen}"


def check_placement(lines, ended, holdings):
    """Work may go on for a moment on a node that is taken for dead, but never on one that another has been given."""
    history = defaultdict(list)
    for node, holder, from_ms, until_ms in holdings:
        history[node].append((from_ms, until_ms, holder))
    for node, spans in history.items():
        for (_, until_ms, first), (from_ms, _, second) in itertools.pairwise(spans):
            assert until_ms is not None, f"Node {node} was held by {first} and {second} at once."
            assert until_ms <= from_ms, f"Node {node} was held by {first} and {second} at once."
    for line in (each for each in lines if "node" in each):
        spans, belongs = history[line["node"]], ended[line["job"]].virtual_cluster_id
        index = bisect.bisect(spans, line["ms"], key=lambda span: span[0])
        _, until_ms, holder = spans[index - 1] if index else (None, None, None)
        assert until_ms is None or line["ms"] < until_ms + LINGER_MS, f"Work went on on a dead node: {line}"
        assert holder == belongs, f"Work of {belongs} ran on a node of {holder}: {line}"


def check_tags(holders, ray):
    assert set(holders) == set(ray.totals), f"Rayplex has the nodes {holders}, and Ray {set(ray.totals)}."
    pairs = set()
    for node, total in ray.totals.items():
        tags = [name for name in total if name.startswith(TAG_PREFIX)]
        assert len(tags) == 1, f"Node {node} of {holders[node]} has the tags {tags}."
        free = [round(ray.available[node].get(name, 0), 4) for name in (*tags, "CPU")]
        assert free == [1000, 2], f"Node {node} is not all free: {ray.available[node]} of {total}."
        pairs.add((holders[node], tags[0]))
    assert len(pairs) == len(dict(pairs)) == len({tag for _, tag in pairs}), f"Holders and tags do not match: {pairs}"
