import csv
import time

import pytest
import ray
from prometheus_client.parser import text_string_to_metric_families

from tests.support.deployment import eventually
from tests.support.probe import hear, tell


def use_a_gpu():
    ray.get(ray.remote(num_gpus=1)(lambda: (tell("running"), hear("go"))).remote())


def test_usage_adds_up_to_the_capacity_and_has_a_cost(plex):
    def held_s():
        return 3600 * sum(row.node_hours_held for row in plex.client.get_usage(by=["virtual_cluster_id", "user"]))

    earliest, before, began = time.time(), held_s(), time.time()
    plex.create("billed", {"b": 1}, divisible=True)
    first, second = (plex.start(use_a_gpu, virtual_cluster_id="billed", replica_sets={"b": 1}) for _ in range(2))
    first.hear("running")
    eventually(lambda: any(row.gpu_hours_used for row in plex.client.get_usage() if row.virtual_cluster_id == "billed"))
    for each in (first, second):
        each.tell("go")
        each.result()
    ended, after, latest = time.time(), held_s(), time.time()
    assert 4 * (ended - began) - 0.2 < after - before < 4 * (latest - earliest) + 0.2

    plex.rayplex("cluster", "price", "b=3600")
    report = plex.rayplex("usage", "--by", "virtual-cluster,user,node-type", "--since", "2h", "--format", "csv").stdout
    plex.rayplex("cluster", "price", "b=")
    rows = {
        (row["virtual_cluster_id"], row["user"], row["node_type"]): row for row in csv.DictReader(report.splitlines())
    }
    billed = {name: float(value) for name, value in list(rows["billed", "admin", "b"].items())[3:]}
    assert billed["jobs_started"] == 2
    assert billed["mean_wait_s"] > 0
    assert 0 < billed["gpu_hours_used"] < billed["gpu_hours_held"] == billed["node_hours_held"]
    assert billed["cost"] == pytest.approx(3600 * billed["node_hours_held"], abs=0.01)
    assert rows["(idle)", "", "a"]["cost"] == ""
    assert "(total)" in plex.rayplex("usage", "--period", "day").stdout


def test_prometheus_reads_the_metrics(plex):
    plex.create("team", {"a": 2})
    plex.client.submit_job("true", virtual_cluster_id="team", hold=True)
    families = text_string_to_metric_families(plex.http("GET", "/metrics").text)
    samples = {(each.name, each.labels.get("virtual_cluster")): each for family in families for each in family.samples}
    assert samples["rayplex_nodes_held", "team"].value == 2
    assert samples["rayplex_jobs_queued", "team"].value == 1
    assert samples["rayplex_decision_seconds_count", None].labels == {"workspace": "default", "cluster": "default"}
