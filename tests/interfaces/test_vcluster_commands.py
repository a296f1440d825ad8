"""The spec's commands, as `rayplex vcluster` and on the stock `ray` command."""

import json
import re

import pytest
import yaml

from rayplex.core.names import PRIMARY
from tests.support.deployment import eventually

BRIEF = [
    "virtual_cluster_id",
    "divisible",
    "divided_clusters",
    "replica_sets",
    "undivided_replica_sets",
    "resources_usage",
]


@pytest.fixture(params=["rayplex", "ray"])
def command(request, plex):
    """Runs `create`, `list` and so on as each program spells it."""

    def run(verb, *arguments, **options):
        if request.param == "rayplex":
            return plex.rayplex("vcluster", verb, *arguments, **options)
        return plex.ray(
            *((verb, "vclusters") if verb in ("list", "get") else ("vcluster", verb)), *arguments, **options
        )

    return run


def test_create_update_and_remove(command):
    created = command("create", "--id", "logical1", "--divisible", "--replica-sets", '{"b":1}')
    assert created.stdout == "Virtual cluster 'logical1' created successfully\n"
    updated = command("update", "--id", "logical1", "--divisible", "--replica-sets", '{"b":2}')
    assert updated.stdout == "Virtual cluster 'logical1' updated successfully\n"

    (row,) = yaml.safe_load(command("get", "logical1").stdout)
    assert (row["divisible"], row["replica_sets"]) == (True, {"b": 2})
    stale = command(
        "update", "--id", "logical1", "--divisible", "--replica-sets", '{"a":2}', "--revision", 2, check=False
    )
    assert (stale.returncode, stale.stderr) == (
        1,
        "Failed to update virtual cluster 'logical1': The revision (2) is expired, the latest revision of the virtual "
        f"cluster logical1 is {row['revision']}\n",
    )
    command("update", "--id", "logical1", "--replica-sets", '{"a":2}', "--revision", row["revision"])

    assert command("remove", "logical1").stdout == "Virtual cluster 'logical1' removed successfully\n"
    unknown = command("remove", "unknownCluster", check=False)
    assert (unknown.returncode, unknown.stderr) == (
        1,
        "Failed to remove virtual cluster 'unknownCluster': The logical cluster unknownCluster does not exist.\n",
    )


def test_list_and_get(plex, command):
    logical = plex.create("logical1", {"b": 2}, divisible=True)
    plex.client.submit_job(
        "sleep 600", submission_id="job1", replica_sets={"a": 1}, entrypoint_num_cpus=2, entrypoint_memory=2**28
    )
    eventually(lambda: plex.client.get_virtual_cluster(PRIMARY).resources_usage["CPU"] == "2.0 / 8.0")

    table = command("list").stdout
    assert re.match(r"\n======== List: [\d :.-]+ ========\nStats:\n-{30}\nTotal: 3\n\nTable:\n-{30}\n", table)
    assert table.splitlines()[8].split() == [name.upper() for name in BRIEF]
    assert re.search(rf"^ 0  {PRIMARY} +True +{PRIMARY}##job1: indivisible +a: 2 +a: 1 +CPU: 2.0 / 8.0$", table, re.M)
    assert re.search(r"^ +logical1: divisible +b: 2 +GPU: 0.0 / 2.0$", table, re.M)
    assert re.search(r"^ +memory: 256.000 MiB / [\d.]+ GiB$", table, re.M)
    assert re.search(rf"^ 1  {PRIMARY}##job1 +False +{{}} +a: 1 +a: 1 +CPU: 2.0 / 2.0$", table, re.M)

    assert [list(row) for row in json.loads(command("list", "--format", "json").stdout)] == [BRIEF] * 3
    primary, job_cluster, logical1 = yaml.safe_load(command("list", "--detail").stdout)
    assert set(primary["visible_node_instances"]) == {*primary["undivided_nodes"], *job_cluster["undivided_nodes"]}
    assert set(logical1["visible_node_instances"]) == logical
    assert {(node["template_id"], node["is_dead"]) for node in logical1["undivided_nodes"].values()} == {("b", False)}
    assert json.loads(command("get", "logical1", "--format", "json", "--timeout", 5).stdout) == [logical1]
    assert "VISIBLE_NODE_INSTANCES" in command("get", f"{PRIMARY}##job1", "--format", "table").stdout

    def listed(*arguments):
        return [
            row["virtual_cluster_id"] for row in yaml.safe_load(command("list", "--format", "yaml", *arguments).stdout)
        ]

    assert listed("-f", "divisible=FALSE") == [f"{PRIMARY}##job1"]
    assert listed("--filter", "divisible=true", "--filter", "virtual_cluster_id!=KPRIMARYCLUSTERID") == ["logical1"]
    assert listed("--limit", 1) == [PRIMARY]


def test_a_nested_id_never_means_its_parent(plex, command):
    """Unescaped, `##sub` would be a URL fragment."""
    plex.create("team", {"a": 2}, divisible=True)
    missing = command("remove", "team##sub", check=False)
    assert "The logical cluster team##sub does not exist." in missing.stderr
    assert (
        "'team##sub' created"
        in command("create", "--id", "sub", "--parent", "team", "--replica-sets", '{"a":1}').stdout
    )
    assert plex.http("DELETE", "/virtual_clusters/team##sub").status_code == 409
    command("remove", "team##sub")
    assert plex.cluster_ids() == [PRIMARY, "team"]


def test_rays_own_list_and_get_are_left_alone(plex):
    dashboard = plex.run_behind_rayplex(dashboard_address)
    listed = plex.shell(
        "ray",
        "list",
        "nodes",
        "--address",
        dashboard,
        "-f",
        "state=ALIVE",
        "--format",
        "json",
        **{**plex.behind_rayplex, "RAY_ADDRESS": ""},
    )
    assert len(json.loads(listed.stdout)) == 5


def dashboard_address():
    import ray

    return f"http://{ray.init().dashboard_url}"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["create", "--id", "x", "--replica-sets", "{a:1}"], "not valid JSON"),
        (["create", "--id", "x", "--replica-sets", "[1]"], "not a JSON object"),
        (["create", "--id", "x", "--replica-sets", '{"a":1,"a":0}'], "'a' is given twice"),
        (["create", "--id", "x", "--replica-sets", '{"a":-1}'], "cannot be negative"),
        (["create", "--id", "x", "--replica-sets", '{"a":0.5}'], "replica_sets.a must be a whole number"),
        (["create", "--id", "x", "--replica-sets", '{"gpu":1}'], "no node type gpu"),
        (["create", "--id", "x", "--replica-sets", '{"a":1,"b":3}'], "No enough nodes to add"),
        (["create", "--id", "x##y", "--replica-sets", "{}"], "contains '##'"),
        (["create", "--id", "team", "--replica-sets", "{}"], "already exists"),
        (["create", "--id", "x"], "Missing option '--replica-sets'"),
        (["update", "--id", "x", "--replica-sets", "{}"], "x does not exist"),
        (["update", "--id", "team##sub", "--divisible", "--replica-sets", "{}"], "incompatible"),
        (["remove", "team"], "divided into team##sub"),
        (["remove", PRIMARY], "primary cluster"),
        (["get", "x"], "x does not exist"),
        (["list", "-f", "colour=red"], "cannot filter by 'colour'"),
        (["list", "-f", "divisible"], "not key=value"),
        (["list", "--cluster", "x"], "cluster x does not exist"),
        (["list", "--workspace", "x"], "workspace x does not exist"),
        (["list", "--address", "127.0.0.1:6379"], "Use the cluster endpoint"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(plex, arguments, cause):
    plex.create("team", {"a": 1}, divisible=True)
    plex.create("sub", {"a": 1}, parent_id="team")
    before = plex.tree()
    done = plex.rayplex("vcluster", *arguments, check=False)
    assert done.returncode != 0
    assert cause in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert plex.tree() == before


def test_rays_own_addresses_are_told_from_ours(plex):
    token = {"RAYPLEX_TOKEN": plex.token}
    for address in (f"http://{plex.behind_rayplex['RAY_ADDRESS']}", plex.run_behind_rayplex(dashboard_address)):
        done = plex.rayplex("vcluster", "list", "--address", address, check=False, **token)
        assert "`rayplex env` prints" in done.stderr
    done = plex.shell("ray", "list", "vclusters", check=False, RAY_ADDRESS=plex.behind_rayplex["RAY_ADDRESS"])
    assert done.stderr.startswith("Error: RAY_ADDRESS '127.0.0.1:")
