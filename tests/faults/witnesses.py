"""What Ray, the operating system and the jobs themselves report, and the stored history to compare it with."""

import contextlib
import json
import os
import sqlite3
from dataclasses import dataclass

import psutil

from tests.support.deployment import is_alive


@dataclass
class RayState:
    totals: dict
    """The resources of each live worker node."""
    available: dict
    unfinished: list
    """Actors, placement groups and submitted jobs."""
    our_keys: list


def ask_ray(arena):
    # Ray reads these once. Raw calls are used because its own client ends the process when the GCS goes.
    os.environ.update({name: value for name, value in arena.behind_rayplex.items() if name.startswith("RAY_AUTH")})
    from ray._private.gcs_utils import create_gcs_channel
    from ray.core.generated import gcs_pb2 as tables
    from ray.core.generated import gcs_service_pb2 as requests
    from ray.core.generated import gcs_service_pb2_grpc as stubs

    with create_gcs_channel(arena.behind_rayplex["RAY_ADDRESS"]) as channel:
        cluster_id = []

        def call(service, method, **fields):
            stub, request = getattr(stubs, f"{service}GcsServiceStub")(channel), getattr(requests, f"{method}Request")
            return getattr(stub, method)(request(**fields), timeout=30, metadata=cluster_id)

        cluster_id.append(("ray_cluster_id", call("NodeInfo", "GetClusterId").cluster_id.hex()))
        nodes = call("NodeInfo", "GetAllNodeInfo").node_info_list
        workers = {each.node_id for each in nodes if each.state == each.ALIVE and not each.is_head_node}
        totals = call("NodeResourceInfo", "GetAllTotalResources").resources_list
        available = call("NodeResourceInfo", "GetAllAvailableResources").resources_list
        actors = call("ActorInfo", "GetAllActorInfo", show_dead_jobs=True).actor_table_data
        groups = call("PlacementGroupInfo", "GetAllPlacementGroup").placement_group_table_data
        keys = call("InternalKV", "InternalKVKeys", namespace=b"job", prefix=b"_ray_internal_job_info_").results
        jobs = call("InternalKV", "InternalKVMultiGet", namespace=b"job", keys=keys).results if keys else []
        return RayState(
            {each.node_id.hex(): dict(each.resources_total) for each in totals if each.node_id in workers},
            {each.node_id.hex(): dict(each.resources_available) for each in available if each.node_id in workers},
            [
                *(f"actor {each.class_name} {each.name}" for each in actors if each.state != each.DEAD),
                *("a placement group" for each in groups if each.state != tables.PlacementGroupTableData.REMOVED),
                *(each.key.decode() for each in jobs if json.loads(each.value)["status"] in ("PENDING", "RUNNING")),
            ],
            [each.decode() for each in call("InternalKV", "InternalKVKeys", namespace=b"rayplex").results],
        )


def ledger(arena):
    return [json.loads(line) for line in arena.ledger.read_text().splitlines()]


def holdings(arena):
    """The stored history of who held which node, in order: the node, its holder, from when, and until when."""
    query = f"SELECT node_id, holder, from_ms, until_ms FROM holding WHERE cluster_uid = '{arena.uid}' ORDER BY id"
    if arena.postgres:
        return arena.postgres.sql(arena.environment["RAYPLEX_DATABASE_URL"], query)
    with contextlib.closing(sqlite3.connect(f"file:{arena.home / 'rayplex.db'}?mode=ro", uri=True)) as database:
        return database.execute(query).fetchall()


def other_processes():
    """All in this namespace but the harness and PostgreSQL."""
    ours = {psutil.Process(), *psutil.Process().parents()}
    found = set()
    for each in psutil.process_iter():
        with contextlib.suppress(psutil.NoSuchProcess):
            if each not in ours and is_alive(each) and each.name() != "postgres":
                found.add(each)
    return found


def describe(processes):
    with contextlib.suppress(psutil.NoSuchProcess):
        return sorted(f"{each.pid} {each.status()} {' '.join(each.cmdline())[:150]}" for each in processes)
