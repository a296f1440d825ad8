"""State and running jobs outlive the server, the agent and nodes."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx
import pytest
import ray

from rayplex.core.names import PRIMARY
from tests.support.deployment import eventually
from tests.support.probe import hear, tell, where


def outlive(starts):
    with Path(starts).open("a") as file:
        file.write("started\n")
    print("before")
    tell("running")
    hear("go")
    print("after")
    return ray.get(where.remote())


@pytest.mark.parametrize("victims", [["server"], ["agent"], ["server", "agent"]])
def test_a_running_job_is_adopted(plex, tmp_path, victims):
    plex.create("team", {"a": 2, "b": 1}, divisible=True)
    plex.create("sub", {"b": 1}, parent_id="team")
    program = plex.start(outlive, str(tmp_path / "starts"), virtual_cluster_id="team", replica_sets={"a": 1})
    program.hear("running")
    before, address, (member,) = plex.tree(), plex.server, plex.nodes(program.job.virtual_cluster_id)
    followed = plex.client.stream_job_logs(program.id)
    log = next(followed)

    for victim in victims:
        plex.kill(plex.process(victim))
    if "server" in victims:
        down = plex.rayplex("vcluster", "list", check=False, **plex.variables)
        assert (down.returncode, down.stderr.count("\n")) == (1, 1)
        assert "Connection refused. `rayplex up` starts one" in down.stderr
        plex.up()

    assert (plex.server, plex.tree()) == (address, before)
    program.tell("go")
    assert program.result() == member
    log += "".join(followed)
    assert (log.count("before\n"), log.count("after\n"), log) == (1, 1, program.log())
    assert (tmp_path / "starts").read_text() == "started\n"
    eventually(lambda: plex.cluster_ids() == [PRIMARY, "team", "team##sub"])


def test_a_job_acknowledged_just_before_a_crash_runs_once(plex, tmp_path):
    server, of_type_a = plex.process("server"), plex.nodes(PRIMARY, "a")
    program = plex.start(outlive, str(tmp_path / "starts"), replica_sets={"a": 1})
    plex.kill(server)
    plex.up()
    program.tell("go")
    assert program.result() in of_type_a
    assert (tmp_path / "starts").read_text() == "started\n"


def test_a_hand_over_cut_short_is_undone(plex):
    """The server dies after a node's tag came off, and before the change was stored."""

    def use_a_task():
        return ray.get(where.remote())

    (member,) = plex.create("team", {"a": 1})
    plex.kill(plex.process("server"))
    agent = httpx.Client(
        base_url=json.loads((plex.cluster_folder / "agent.json").read_text())["address"],
        headers={"authorization": f"Bearer {(plex.cluster_folder / 'agent-token').read_text()}"},
        trust_env=False,
    )
    with agent, closing(sqlite3.connect(plex.home / "rayplex.db")) as database:
        (tag,) = database.execute("SELECT tag FROM virtual_cluster WHERE id = 'team'").fetchone()
        (epoch,) = database.execute("SELECT epoch FROM server").fetchone()
        wanted = {"wanted": [{"tag": tag, "count": 1, "candidates": [member], "quiet": True}], "retiring": None}
        reply = agent.post("/tags/release", json=wanted, headers={"x-rayplex-epoch": str(epoch)})
    assert reply.json()["idle"] == [[member]]

    plex.up()
    assert plex.run(use_a_task, virtual_cluster_id="team") == member
