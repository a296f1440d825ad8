"""Ray programs run in the virtual cluster `team`, beside the tenant `other`, which is busy all the while."""

from pathlib import Path

import pytest
import ray

from tests.support.deployment import eventually
from tests.support.probe import heard, tell, where

EXAMPLES = Path(__file__).parents[2] / "examples"


def keep_busy():
    """Leaves CPUs free, so that work which could get out would."""
    ray.init()
    used = set()
    while not heard("stop"):
        used.update(ray.get([where.options(scheduling_strategy="SPREAD").remote(0.5) for _ in range(2)]))
        tell("busy")
    return list(used)


class Team:
    def __init__(self, plex):
        self.plex = plex
        self.client = plex.client

    @property
    def nodes(self):
        return self.plex.nodes("team")

    def node(self, node_type, cluster_id="team"):
        (node_id,) = self.plex.nodes(cluster_id, node_type)
        return node_id

    def start(self, function, *arguments, **options):
        return self.plex.start(function, *arguments, **{"virtual_cluster_id": "team", **options})

    def run(self, function, *arguments, **options):
        program = self.start(function, *arguments, **options)
        result = program.result()
        self.check_nodes_used(program.id)
        return result

    def run_example(self, name, virtual_cluster_id="team", **options):
        job = self.client.submit_job(
            f"python {name}", virtual_cluster_id=virtual_cluster_id, runtime_env={"working_dir": EXAMPLES}, **options
        )
        ended, log = (
            self.client.wait_for_job(job.submission_id, timeout=200),
            self.client.get_job_logs(job.submission_id),
        )
        assert ended.status == "SUCCEEDED", log
        return job.submission_id, log

    def check_nodes_used(self, job_id):
        """By Ray's own record."""
        audit = self.client.audit_job(job_id)
        assert audit.verdict == "inside", audit
        return {finding.node_id for finding in audit.findings if finding.verdict == "inside"}


@pytest.fixture(scope="module")
def tenants(shared):
    shared.create("team", {"a": 1, "b": 1})
    shared.create("other", {"a": 1, "b": 1})
    neighbour = shared.start(keep_busy, virtual_cluster_id="other", submission_id="neighbour")
    try:
        neighbour.hear("busy")
        yield Team(shared)
        neighbour.tell("stop")
        assert set(neighbour.result()) <= shared.nodes("other")
    finally:
        shared.reset()


@pytest.fixture
def team(tenants):
    """One node of type a and one of type b."""
    yield tenants
    tenants.plex.end_jobs(spare="neighbour")
    eventually(lambda: tenants.client.get_virtual_cluster("team").resources_usage["CPU"].startswith("0.0 /"))
