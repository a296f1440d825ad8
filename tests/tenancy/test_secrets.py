import os

import httpx
import psutil
import pytest
import ray

from rayplex.client import ForbiddenError, InvalidError, NotFoundError
from tests.support.probe import hear, tell

VALUE = "s3cr3t-välue $HOME 'quoted'"


def read_everywhere():
    from ray._private.worker import global_worker

    read = ray.remote(lambda: os.environ["API_KEY"])
    nested = ray.remote(lambda: ray.get(read.remote())).options(runtime_env={"env_vars": {"OTHER": "1"}})
    tell("seen", [os.environ["API_KEY"], *ray.get([read.remote(), nested.remote()])])
    tell("environment", str([ray.get_runtime_context().runtime_env, global_worker.core_worker.get_job_config()]))
    hear("go")


def secrets_in_ray():
    ray.init()
    return len(ray._private.worker.global_worker.gcs_client.internal_kv_keys(b"secrets/", b"rayplex"))


def test_a_secret_reaches_the_job_and_nothing_else(plex):
    plex.rayplex("secret", "set", "API_KEY", stdin=f"{VALUE}\r\n")
    program = plex.start(read_everywhere, secrets=["API_KEY"])
    assert program.hear("seen") == [VALUE] * 3

    dashboard = plex.http("POST", "/api/v1/workspaces/default/clusters/default/dashboard").json()["url"]
    with httpx.Client(base_url=dashboard, headers={"authorization": f"Bearer {plex.token}"}, trust_env=False) as http:
        pages = [
            http.get(path).raise_for_status().text
            for path in ("api/jobs/", "api/v0/runtime_envs", "api/v0/actors?detail=true", "nodes?view=summary")
        ]
    assert program.id in pages[0]
    commands = [
        plex.rayplex(*each, "--format=json").stdout
        for each in (["secret", "list"], ["job", "list"], ["audit"], ["cluster", "logs", "default"])
    ]
    arguments = str([each.info for each in psutil.process_iter(["cmdline"])])
    assert "s3cr3t" not in str([program.hear("environment"), pages, commands, arguments, program.log()])
    assert b"s3cr3t" not in b"".join(each.read_bytes() for each in plex.home.glob("rayplex.db*"))

    program.tell("go")
    program.result()
    assert plex.run_behind_rayplex(secrets_in_ray) == 0
    assert VALUE in plex.rayplex("job", "submit", "--secret", "API_KEY", "--", "printenv", "API_KEY").stdout
    assert plex.rayplex("job", "submit", "--", "printenv", "API_KEY", check=False).returncode == 1


def test_a_secret_is_its_owners_unless_it_is_shared(plex):
    ann, bob = plex.user("ann"), plex.user("bob")
    ann.set_secret("KEY", "value")
    assert bob.list_secrets() == []
    for action in (
        lambda: bob.submit_job("true", secrets=["KEY"]),
        lambda: bob.set_secret("KEY", "x"),
        lambda: bob.delete_secret("KEY"),
    ):
        with pytest.raises(ForbiddenError, match="belongs to ann"):
            action()
    ann.set_secret("KEY", "value", shared=True)
    held = bob.submit_job("true", secrets=["KEY"], hold=True).submission_id
    ann.set_secret("KEY", "value", shared=False)
    bob.change_job(held, held=False)
    assert "not open to bob" in bob.wait_for_job(held, 60).message

    with pytest.raises(NotFoundError, match="secret OTHER does not exist"):
        bob.submit_job("true", secrets=["OTHER=value"])
    with pytest.raises(InvalidError, match="sets up Python or Ray"):
        bob.set_secret("PYTHONPATH", "x")
