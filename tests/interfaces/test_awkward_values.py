"""Each value of a full, valid body is replaced by awkward ones. This reaches what OpenAPI does not describe."""

import pytest

from rayplex.client import InvalidError
from tests.support.rayless import Rayless
from tests.tenancy import access_table as table
from tests.tenancy.site import Site

AWKWARD = [None, True, -1, 0, 2**63 - 1, 1e-320, 9e18, "", " ", "##", "²", "é" * 300, [], [[]], [None], {}, {"": {}}]
NODES = {"a": 1}
ENVIRONMENT = {"env_vars": {"A": "b"}, "py_modules": ["gcs://private.zip"], "working_dir": "gcs://private.zip"}
AMOUNTS = ("cpus", "gpus", "memory", "priority", "time_limit_s", "grace_period_s", "max_retries")
JOB = {
    "entrypoint": "sleep 0",
    **dict.fromkeys((*AMOUNTS, "entrypoint_num_cpus", "entrypoint_num_gpus", "entrypoint_memory"), None),
    "job_id": None,
    "entrypoint_resources": {"disk": 0},
    "entrypoint_label_selector": {},
    "runtime_env": ENVIRONMENT,
    "secrets": ["PRIVATE_KEY"],
    "metadata": {"priority": "0", "replica_sets": "{}", "virtual_cluster_id": "private-team"},
}
RULE = {"policy": "DeleteCluster", "condition": {"jobStatus": "FAILED", "ttlSeconds": 1}}
GROUP = {"name": "a", "count": 1, "max_count": 2, "cpus": 1, "memory": 2**30, "resources": {"disk": 1}}
SPEC = {"worker_groups": [GROUP], "ray_version": None, "image": None, "head_cpus": None, "head_memory": None}
TASK = {
    **table.TASK,
    "binding": None,
    "managed": SPEC,
    "archives": [{"filename": "a.zip", "package": "private.zip"}],
    "schedule": {"cron": "0 0 1 1 *", "timezone": "UTC"},
    "rayjob_config": {"deletionStrategy": {"deletionRules": [RULE]}, "backoffLimit": 1, "entrypointResources": "{}"},
}
POLICY = {
    "min_replica_sets": NODES,
    "max_nodes": 2,
    "weight": 1,
    "idle_timeout_s": 1,
    "ageing_s": 1,
    "users": ["spare"],
}
BODIES = {
    "POST E/api/jobs/": JOB,
    "POST C/jobs": {"entrypoint": "sleep 0", "replica_sets": NODES},
    "PUT T": TASK,
    "PATCH C/virtual-clusters/{cluster_id}": {"policy": POLICY, "deadline_s": 1},
    "POST E/virtual_clusters/update_autoscaling_config": {**table.TEAM, "maxReplicaSets": NODES, "maxNodes": 1},
    "POST E/virtual_clusters/remove_nodes": {**table.TEAM, "nodesToRemove": ["00000000" * 7]},
    "POST E/virtual_clusters": {"virtualClusterId": "new", "replicaSets": NODES, "parentId": None, "revision": 0},
}


def spoilt(value):
    yield from AWKWARD
    if isinstance(value, dict):
        yield from ({**value, key: each} for key in value for each in spoilt(value[key]))
    elif isinstance(value, list):
        yield from ([each] for each in spoilt(value[0]))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Rayless(tmp_path_factory.mktemp("awkward")) as server:
        yield Site(server)


@pytest.mark.parametrize("route", BODIES)
def test_no_value_makes_the_server_fail(site, route):
    method, url = site.routes[route][0]
    answers = [
        (site.ask("server admin", method, url, body)[0], body) for body in (BODIES[route], *spoilt(BODIES[route]))
    ]
    assert answers[0][0] < 300 or "remove_nodes" in route
    assert [body for status, body in answers if status >= 500] == []
    assert "Traceback" not in site.server.log.read_text()


@pytest.mark.parametrize("url", ["http://[", "http://127.0.0.1:99999", "http://127.0.0.1:port", "http://:"])
def test_an_address_that_cannot_be_dialled_is_refused(site, url):
    with pytest.raises(InvalidError, match="agent_url"):
        site.server.client.attach_cluster(url, "token")


@pytest.mark.parametrize("value", ["0", "-1", "9" * 30, "1000000", "²", "##", "'\"<"])
def test_no_query_makes_a_page_of_the_console_fail(site, value):
    queries = [dict.fromkeys(names, value) for names in (["page", "q", "user", "cluster"], ["before", "within", "at"])]
    pages = [site.filled(site.routes[route][0][1]) for route in table.ACCESS if route.startswith("GET /console")]
    answers = [site.browsers["server admin"].get(page, params=query) for page in pages for query in queries]
    assert [str(each.url) for each in answers if each.is_server_error] == []
