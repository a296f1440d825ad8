"""Every module of queries, on both databases."""

import asyncio
import io
import math
import zipfile
from contextlib import closing
from dataclasses import replace

import pytest
from sqlalchemy import func, select, text
from sqlalchemy.exc import IntegrityError

from rayplex.control import accounting
from rayplex.core.access import Rights, Role, User
from rayplex.core.audit_log import Entry
from rayplex.core.clusters import AgentAddress, ClusterSpec, WorkerGroup
from rayplex.core.errors import ConflictError, InvalidError, UnavailableError
from rayplex.core.jobs import BY_USER, JobStatus
from rayplex.core.metering import HOUR_MS, Account, Amounts
from rayplex.core.names import PRIMARY
from rayplex.core.runs import Phase
from rayplex.core.scheduling.outcome import Event, Move, Outcome
from rayplex.core.secrets import Secret
from rayplex.core.tree import Drain, DrainCause, Kind, Node, VirtualCluster, primary_cluster
from rayplex.core.usage_report import Query
from rayplex.core.workspaces import Workspace
from rayplex.store import accounts, audit_log, clusters, jobs, schedules, schema, tasks, timeline, trees, usage
from rayplex.store.database import Database
from rayplex.store.logs import CHUNK_BYTES, LogStore
from rayplex.store.packages import PackageStore
from rayplex.store.secrets import SecretStore
from tests.support.records import CLUSTER, NOW_MS, TASK, begin, ended, job, run


@pytest.fixture
def do(database):
    """Runs one transaction, in a database that has the first user and one cluster."""
    database.transact(begin)
    return lambda work, *arguments: database.transact(lambda connection: work(connection, *arguments))


def add_jobs(do, *new, key=None):
    do(jobs.put, "c1", new, {each.uid: key for each in new})


def count(do, table):
    return do(lambda connection: connection.scalar(select(func.count()).select_from(table)))


def test_people_and_workspaces_are_kept_until_dropped(do):
    ann, token = User("ann", roles={"lab": Role.ADMIN, "default": Role.VIEWER}), accounts.Token("t", "ann", "é", NOW_MS)
    do(accounts.put_workspace, Workspace("lab", max_memory=2**50))
    do(accounts.put_user, ann)
    do(accounts.put_token, "hash", token)
    assert do(accounts.workspaces)["lab"].max_memory == 2**50
    assert (do(accounts.users)["ann"], do(accounts.tokens)["hash"]) == (ann, token)

    do(accounts.drop_workspace, "lab")
    assert (list(do(accounts.workspaces)), do(accounts.users)["ann"].roles) == (["default"], {"default": Role.VIEWER})
    do(accounts.drop_user, "ann")
    assert list(do(accounts.users)) == ["admin"]
    # A new token for the home replaces the old.
    assert do(accounts.begin_epoch, "another", NOW_MS) == 2
    assert list(do(accounts.tokens)) == [accounts.token_hash("another")]


def test_the_audit_log_pages_past_32_bits(do, database):
    if database.name.startswith("postgresql"):
        do(lambda connection: connection.execute(text(f"SELECT setval('audit_log_id_seq', {2**31 - 2})")))
    do(audit_log.add, [Entry(user, "default", "job.stop", str(at), {"at": at}) for at, user in enumerate("aba")], 5)
    do(audit_log.add, [Entry("a", None, "user.create", "3", {})], 6)

    def targets(*filters):
        return [each.target for each in do(audit_log.newest, *filters)]

    first_page = do(audit_log.newest, None, None, 2**40, 2)
    assert [each.target for each in first_page] == ["3", "2"]
    assert targets(None, None, first_page[-1].id, 10) == ["1", "0"]
    assert targets("default", "a", None, 10) == ["2", "0"]


def test_a_clusters_name_is_free_again_once_it_is_removed(do):
    groups = [WorkerGroup(name, 1, 0.1, {"GPU": 1}, 4, 2**40) for name in ("B", "_x", "a", "é")]
    changed = replace(CLUSTER, spec=ClusterSpec(groups), attached=AgentAddress("http://a", "t"), prices={"a": 0.1})
    do(clusters.save, changed)
    add_jobs(do, job(1))
    assert do(clusters.load_all) == [changed]
    again = replace(CLUSTER, uid="c2", created_ms=NOW_MS + 1)
    with pytest.raises(IntegrityError):
        do(clusters.add, again, primary_cluster(1))

    do(clusters.remove, "c1", NOW_MS)
    assert (do(clusters.last_deleted, "default", "one"), do(clusters.job_uids, "c1")) == ("c1", [])
    do(clusters.add, again, primary_cluster(1))
    assert do(clusters.load_all) == [again]
    assert do(clusters.prices_by_uid, "default") == {"c1": {"a": 0.1}, "c2": {}}


def test_a_job_is_found_by_each_of_its_ids_and_goes_whole(do):
    first, second = job(1, runtime_env={"z": 1, "a": [2]}), job(2)
    add_jobs(do, first, key="key")
    add_jobs(do, second)
    assert do(jobs.unfinished, "c1") == [first, second]
    assert list(do(jobs.by_submission_id, "c1", "job1").request.runtime_env) == ["z", "a"]

    first, second = replace(ended(first), stop=BY_USER), ended(second)
    do(jobs.put, "c1", [first, second], {})
    assert do(jobs.unfinished, "c1") == []
    assert do(jobs.by_idempotency_key, "c1", "admin", "key") == first
    assert do(jobs.by_ray_job_id, "c1", "01000000") == second
    do(jobs.remove, first.uid)
    assert (count(do, schema.attempt), count(do, schema.idempotency_key)) == (1, 0)


def test_jobs_are_listed_newest_first_within_the_callers_sight(do):
    do(accounts.put_user, User("ann"))
    made = [job(1, virtual_cluster_id="old"), job(2, "ann", virtual_cluster_id="shut"), ended(job(3))]
    add_jobs(do, *made, job(4, virtual_cluster_id="shut"), job(5, virtual_cluster_id="old"))
    tree = do(trees.load, "c1")

    def listed(to=None, status=None, before=None, limit=None, hidden=(), **sealed):
        rights = Rights(User("ann"), "default", "one", tree, sealed)
        return [int(each.uid) for each in do(jobs.newest, "c1", to, status, before, limit, rights, hidden)]

    assert listed(limit=2) == [5, 4]
    assert listed(before=made[2].submitted_ns) == [2, 1]
    assert (listed(to="shut"), listed(status=JobStatus.SUCCEEDED)) == ([4, 2], [3])
    assert listed(hidden=["shut"], old=made[1].submitted_ns) == [5, 3, 2]


def test_a_query_takes_more_names_than_a_statement_has_variables(do):
    many = [f"é{number}" for number in range(70_000)]
    do(accounts.put_user, User("ann"))
    add_jobs(do, job(1, virtual_cluster_id="é7"), job(2))
    do(usage.add, "c1", {(0, Account(name, "", "a")): Amounts(1) for name in ("é7", "open")}, NOW_MS)
    rights = Rights(User("ann"), "default", "one", do(trees.load, "c1"), dict.fromkeys(many[:2000], NOW_MS * 10**6))

    assert do(jobs.newest, "c1", None, None, None, 9, rights, many) == [job(2)]
    assert do(usage.totals, ["c1", *many], 0, 1, ["user"], None, many) == [(None, {"user": ""}, Amounts(1))]


def test_no_text_or_number_fails_a_transaction(do):
    odd = "NUL \0, half a pair \ud800, and 🙂"
    stored = job(1, metadata={odd: odd}, runtime_env={"limit": math.inf})
    events = [Event(NOW_MS, PRIMARY, "job1", stored.uid, odd)]
    do(schedules.write, "c1", Outcome(jobs={"": stored}, new_jobs={stored.uid: odd}, events=events), NOW_MS)

    assert do(jobs.by_idempotency_key, "c1", "admin", odd) == stored
    assert do(schedules.events_of_job, stored.uid, 1)[0].message.endswith(", half a pair ?, and 🙂")
    assert do(jobs.by_submission_id, "c1", "job1\0") is None
    assert do(tasks.newest_runs, "default", "nightly", 2**40, 0, 1) == []


def test_a_tree_changes_in_any_order_but_never_leaves_a_node_without_a_holder(do):
    parent = VirtualCluster("p", PRIMARY, Kind.LOGICAL, True, 1, 2 * 10**18)
    child = VirtualCluster("p##j", "p", Kind.JOB, False, 2, 2 * 10**18 + 1)
    node = Node("n", "a", "host", "p##j", True, Drain(DrainCause.RECLAIM, "p", NOW_MS))
    moves = [Move(NOW_MS, "n", "a", "p", "joined"), Move(NOW_MS + 5, "n", "a", "p##j", "lent")]
    events = [Event(NOW_MS, "p", None, None, word) for word in ("one", "two", "three")]
    do(schedules.write, "c1", Outcome({"p##j": child, "p": parent}, {"n": node}, moves, events=events), NOW_MS)
    swapped = {"p": replace(parent, tag=2), "p##j": replace(child, tag=1)}
    do(schedules.write, "c1", Outcome(swapped, cordons={"host": None}, sealed={"gone": 7}), NOW_MS)
    with pytest.raises(IntegrityError):
        do(schedules.write, "c1", Outcome({"p##j": None}, events=events), NOW_MS)

    stored = do(schedules.load, "c1")
    assert (stored.tree.clusters["p##j"], stored.tree.nodes) == (swapped["p##j"], {"n": node})
    assert (stored.cordons, stored.sealed) == ({"host": None}, {"gone": 7})
    assert [each.holder for each in do(timeline.holdings, "c1", ["n"], NOW_MS + 6, None)] == ["p##j"]
    assert len(do(timeline.holdings, "c1", ["n"], NOW_MS, None)) == 2
    assert do(schedules.events_of_virtual_cluster, "c1", "p", 2) == events[1:]


def test_the_timeline_pages_through_nodes_and_names_who_submitted(do):
    held = [(0, "b", "p"), (0, "B", "p"), (0, "dead", "p"), (1, "dead", None), (5, "b", "q")]
    do(trees.record_moves, "c1", [Move(NOW_MS + at, node, "a", holder, "") for at, node, holder in held])
    add_jobs(do, job(1))

    assert [list(do(timeline.nodes, "c1", NOW_MS + 2, skip, 1)) for skip in range(3)] == [["B"], ["b"], []]
    assert [each.holder for each in do(timeline.holdings, "c1", ["b"], NOW_MS, 5)] == ["q", "p"]
    assert do(timeline.submissions, "c1", ["job1", "other"]) == {"job1": ("admin", PRIMARY, job(1).submitted_ns)}


def test_usage_adds_up_by_period(do):
    ann, bob, day_ms = Account("p", "ann", "a"), Account("q", "bob", "a"), 24 * HOUR_MS
    start = NOW_MS - NOW_MS % day_ms
    for hour in (0, 0, 1, 24):
        do(usage.add, "c1", {(start + hour * HOUR_MS, who): Amounts(2**25 + 1) for who in (ann, bob)}, NOW_MS)

    by_day = do(usage.totals, ["c1"], start, start + 2 * day_ms, ["user"], day_ms, ["q"])
    assert sorted((at, who["user"], amounts.node_held) for at, who, amounts in by_day) == [
        (start, "ann", 3 * (2**25 + 1)),
        (start + day_ms, "ann", 2**25 + 1),
    ]
    assert do(schedules.load, "c1").metered_until_ms == NOW_MS
    assert (do(usage.hours, ["c1"]), do(usage.hours, ["other"])) == (range(start, start + day_ms + 1), range(0))


def test_a_report_of_many_days_counts_each_hour_once(do, database):
    start, ann = NOW_MS - NOW_MS % HOUR_MS, Account("p", "ann", "a")
    do(usage.add, "c1", {(start + hour * HOUR_MS, ann): Amounts(3600) for hour in range(1000)}, NOW_MS)

    def held(since_ms, until_ms):
        (row,) = asyncio.run(accounting.report(database, {"c1": {}}, Query(since_ms, until_ms, [], None)))
        return row.node_hours_held

    assert (held(0, 2**47), held(start + HOUR_MS + 1, start + 900 * HOUR_MS)) == (1000, 899)


def test_runs_are_paged_and_go_with_their_task(do):
    other = replace(TASK, name="Weekly")
    made = [run(1, phase=Phase.COMPLETE, ended_ms=NOW_MS), run(2), run(3, "Weekly")]
    for task in (TASK, other):
        do(tasks.put, task)
    for each in made:
        do(tasks.put_run, each)

    def uids(*call):
        return [each.uid for each in do(*call)]

    assert [each.name for each in do(tasks.load_all)] == ["Weekly", "nightly"]
    assert uids(tasks.active_runs) == ["nightly2", "Weekly3"]
    assert uids(tasks.newest_runs, "default", None, None, 1, 5) == ["nightly2", "nightly1"]
    assert uids(tasks.newest_runs, "default", "nightly", 1, 0, 5) == ["nightly1"]
    assert uids(tasks.latest_runs, "default", ["nightly", "absent"]) == ["nightly2"]
    assert do(tasks.run_by_uid_ending, TASK, "ly2").number == 2
    assert sorted(do(tasks.remove, TASK)) == ["nightly1", "nightly2"]
    assert do(tasks.run_by_uid, "nightly2") is None
    assert do(tasks.run_by_uid, "Weekly3").number == 3


def test_a_secret_opens_only_with_its_key(do):
    store = SecretStore("key")
    for name in ("a_b", "B", "aB"):
        do(store.put, "default", Secret(name, "admin", False, NOW_MS), f"\0{name}é")
    do(store.remove, "default", "B")

    assert list(do(store.list, "default")) == ["aB", "a_b"]
    assert list(do(store.list, "default", ["a_b", "absent"])) == ["a_b"]
    assert do(store.value, "default", "aB") == "\0aBé"
    with pytest.raises(ConflictError, match="another secret-key"):
        do(SecretStore("other").value, "default", "aB")


def test_packages_are_swept_unless_used_or_needed(do, database, tmp_path):
    async def zipped(name):
        with zipfile.ZipFile(content := io.BytesIO(), "w") as package:
            package.writestr("main.py", name)
        yield content.getvalue()

    async def use(store):
        digests = {}
        for name in ("used.zip", "needed.zip", "old.zip"):
            await store.put("default", name, zipped(name), 0)
            digests[name] = await store.require("default", name, NOW_MS if name == "used.zip" else 0)
        await store.sweep({digests["needed.zip"]}, (), NOW_MS)
        with pytest.raises(InvalidError, match="has not been uploaded"):
            await store.require("default", "old.zip", NOW_MS)
        return [name for name, digest in digests.items() if store.path(digest).exists()]

    (folder := tmp_path / "packages").mkdir()
    assert asyncio.run(use(PackageStore(folder, database))) == ["used.zip", "needed.zip"]


def test_a_workspace_retires_only_its_own_upload_of_a_content(do, database, tmp_path):
    do(accounts.put_workspace, Workspace("other"))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as package:
        package.writestr("main.py", "")

    async def same():
        yield content.getvalue()

    async def use(store):
        for workspace in ("default", "other"):
            await store.put(workspace, "code.zip", same(), NOW_MS)
        digest = await store.require("default", "code.zip", NOW_MS)
        await store.sweep((), {("default", digest)}, 0)
        assert await store.digest("default", "code.zip", NOW_MS) is None
        assert store.path(await store.require("other", "code.zip", NOW_MS)).exists()

    (folder := tmp_path / "packages").mkdir()
    asyncio.run(use(PackageStore(folder, database)))


def test_a_log_is_read_in_chunks_from_any_offset(tmp_path):
    logs = LogStore(tmp_path)
    for chunk in (b"x" * CHUNK_BYTES, b"end"):
        logs.append("uid", chunk)
    assert (len(logs.read("uid", 0)), logs.read("uid", CHUNK_BYTES)) == (CHUNK_BYTES, b"end")
    logs.remove("uid")
    assert (logs.size("uid"), logs.read("uid", 0)) == (0, b"")


def test_a_full_disk_is_named_and_writing_goes_on_once_there_is_room(tmp_path):
    def room(pages):
        database.transact(lambda connection: connection.exec_driver_sql(f"PRAGMA max_page_count = {pages}").all())

    def write():
        asyncio.run(database.run(audit_log.add, [Entry("a", None, "test", "x" * 10**6, {})], 0))

    with closing(Database(tmp_path / "db")) as database:
        room(1)
        with pytest.raises(UnavailableError, match=r"cannot be used: database or disk is full$"):
            write()
        room(10**6)
        write()
        assert len(database.transact(lambda connection: audit_log.newest(connection, None, None, None, 5))) == 1
