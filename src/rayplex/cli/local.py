"""`rayplex up`, `down`, `status` and `env`: the commands that act on this machine's home."""

import contextlib
import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click

from rayplex.cli.base import Command, JsonObject, cluster_options
from rayplex.cli.cluster_output import show_progress
from rayplex.cli.output import echo_data, format_option, table
from rayplex.client import (
    Client,
    ClusterSpec,
    ConflictError,
    InvalidError,
    NotFoundError,
    RayplexError,
    UnavailableError,
    WorkerGroup,
)
from rayplex.client.address import home_address
from rayplex.core import wording
from rayplex.core.clusters import check_local_size, check_spec
from rayplex.home import Home

Nodes = dict[str, tuple[int, int | None]]
"""For each type, its count and any maximum."""

DEFAULT_NODES: Nodes = {"a": (2, None), "b": (2, None)}
DEFAULT_NODE_CPUS = 2
STOP_TIMEOUT_S = 60
_RESOURCES_EXAMPLE = '{"b": {"GPU": 1, "disk": 4}}'

port_option = click.option("--port", type=click.IntRange(0, 65535), help="Default: the last one used, or any free one.")


def _home_client(home: Home, workspace: str | None = None, cluster: str | None = None) -> Client:
    """Whatever the environment points at, these commands mean this home."""
    return Client(home_address(home).server, home.token.read_text().strip(), workspace=workspace, cluster=cluster)


def _parse_nodes(_context: click.Context, _option: click.Parameter, text: str | None) -> Nodes | None:
    if text is None:
        return None
    nodes: Nodes = {}
    for part in filter(str.strip, text.split(",")):
        if not (found := re.fullmatch(r"(.+?)\s*=\s*(\d{1,9})(?:\s*:\s*(\d{1,9}))?", part.strip())):
            raise click.BadParameter(
                f"{part.strip()!r} is not TYPE=COUNT with a whole count of 0 or more, like a=2, or TYPE=MIN:MAX."
            )
        if found[1] in nodes:
            raise click.BadParameter(f"the node type {found[1]} is named twice.")
        nodes[found[1]] = int(found[2]), int(found[3]) if found[3] else None
    if not nodes:
        raise click.BadParameter("name at least one node type, like a=2.")
    return nodes


def _shape(
    nodes: Nodes | None, node_cpus: int | None, resources: dict[str, Any] | None, stored: Sequence[WorkerGroup]
) -> list[WorkerGroup]:
    """What is not given stays as it was."""
    new = WorkerGroup("", 0, stored[0].cpus if stored else DEFAULT_NODE_CPUS)
    counts = nodes or {group.name: (group.count, group.max_count) for group in stored} or DEFAULT_NODES
    for name, amounts in (resources or {}).items():
        if name not in counts:
            raise InvalidError(f"--node-resources names {name}, which is not one of the node types.")
        if not isinstance(amounts, dict) or not all(type(amount) in (int, float) for amount in amounts.values()):
            raise InvalidError(f"--node-resources must give {name} an object of amounts, like {_RESOURCES_EXAMPLE}.")
    extras = {group.name: group.resources for group in stored} if resources is None else resources
    old = {name: next((group for group in stored if group.name == name), new) for name in counts}
    return [
        WorkerGroup(name, count, node_cpus or old[name].cpus, extras.get(name, {}), most, old[name].memory)
        for name, (count, most) in counts.items()
    ]


@click.command(cls=Command)
@click.option(
    "--nodes",
    callback=_parse_nodes,
    help="Workers by type; a=0:4 grows from 0 to 4 with demand. Default: as last time, or a=2,b=2.",
)
@click.option("--node-cpus", type=click.IntRange(1), help="CPUs of each worker. Default: as last time, or 2.")
@click.option(
    "--node-resources",
    "resources",
    type=JsonObject(_RESOURCES_EXAMPLE),
    help=f"GPUs and custom resources of each worker, by type, such as '{_RESOURCES_EXAMPLE}'.",
)
@port_option
def up(nodes: Nodes | None, node_cpus: int | None, resources: dict[str, Any] | None, port: int | None) -> None:
    """Start the server and a local Ray cluster in the background.

    Run again, it revives what has died, adopts what has not, and adds any further nodes.
    """
    from rayplex import daemon

    for check in (check_spec, check_local_size):
        check(ClusterSpec(_shape(nodes, node_cpus, resources if nodes else None, [])))
    home, began = Home.current(), time.monotonic()
    click.echo("Starting the server.", err=True)
    daemon.start_server(home, port)
    try:
        client = _home_client(home)
        try:
            found = client.get_cluster()
            if found.status == "STOPPING":
                show_progress(client)
            client.start_cluster(_shape(nodes, node_cpus, resources, found.spec.worker_groups))
        except NotFoundError:
            client.create_cluster(ClusterSpec(_shape(nodes, node_cpus, resources, [])))
        cluster = show_progress(client)
    except UnavailableError:
        time.sleep(0.5)
        if home.server_is_running():
            raise
        raise daemon.why_server_ended(home) from None
    if cluster.status != "READY":
        raise UnavailableError(f"The cluster is {cluster.status}. {cluster.message or ''}")
    types = ", ".join(
        f"{group.count}{f' to {group.most}' if group.most > group.count else ''} of type {group.name}"
        for group in cluster.spec.worker_groups
    )
    click.echo(f"READY in {time.monotonic() - began:.1f} s at {client.address.server}, with workers: {types}.")
    for each in client.list_virtual_clusters(detail=True, limit=10_000)[1:]:
        if each.shortfall:
            click.echo(
                f"The virtual cluster {each.virtual_cluster_id} is short of {wording.nodes(each.shortfall)}.", err=True
            )
    others = (each for each in client.server_status().clusters if each.type == "standalone")
    if stopped := [f"{each.workspace}/{each.name}" for each in others if each.status == "SUSPENDED"]:
        click.echo(f"Still SUSPENDED, until `rayplex cluster start`: {', '.join(stopped)}.", err=True)
    click.echo("To see it in a browser: rayplex console")
    click.echo('To point `ray` commands at it: eval "$(rayplex env)"')


@click.command(cls=Command)
def down() -> None:
    """Stop the server, its clusters and their running jobs. Virtual clusters, queues, tasks and logs are kept."""
    from rayplex import daemon

    home = Home.current()
    # It takes a server to stop jobs gently and save their results. If none can, the processes still have to end.
    with contextlib.suppress(RayplexError):
        if any(home.clusters.glob("*/head.process")):
            daemon.start_server(home, None)
        ours = [each for each in _home_client(home).server_status().clusters if each.type != "attached"]
        clients = [_home_client(home, each.workspace, each.name) for each in ours]
        for client in clients:
            with contextlib.suppress(ConflictError, NotFoundError):
                client.stop_cluster(keep_queue=True)
        give_up_at = time.monotonic() + STOP_TIMEOUT_S
        for client in clients:
            for _ in client.watch_cluster():
                if time.monotonic() > give_up_at:
                    break
    daemon.stop_everything(home)
    click.echo("Rayplex is down.")


@click.command(cls=Command)
@format_option
def status(output_format: str) -> None:
    """Show the server's address and health. Exits with 0 unless the server is down or a cluster is UNHEALTHY."""
    home = Home.current()
    report: dict[str, Any] = {
        "health": "down",
        "address": None,
        "server_pid": None,
        "home": str(home.path),
        "clusters": [],
    }
    problem = None
    try:
        client = _home_client(home)
        found = client.server_status()
        problems = [
            f"The cluster {each.name} is {each.status}." for each in found.clusters if each.status == "UNHEALTHY"
        ]
        problem = next(iter(problems), None)
        short = any(each.ready_workers < each.desired_workers for each in found.clusters)
        health = "unhealthy" if problem else "degraded" if short else "healthy"
        report.update(asdict(found), address=client.address.server, health=health)
    except UnavailableError as error:
        problem = str(error)
    if output_format in ("json", "yaml"):
        echo_data(report, output_format)
    elif report["address"]:
        click.echo(f"Server: {report['address']} (pid {report['server_pid']}), {report['health']}\nHome: {home.path}")
        columns = ("workspace", "name", "status", "ready_workers", "desired_workers", "ray_version", "message")
        if rows := [{column: each[column] for column in columns} for each in report["clusters"]]:
            click.echo(f"\n{table(rows)}")
    if problem:
        raise UnavailableError(problem)


@click.command(cls=Command)
@click.option("--virtual-cluster-id", help="Bind RAY_ADDRESS to this virtual cluster.")
@cluster_options
@format_option
def env(virtual_cluster_id: str | None, workspace: str | None, cluster: str | None, output_format: str) -> None:
    """Print the variables that point Rayplex's and Ray's clients at this server: eval "$(rayplex env)"."""
    home = Home.current()
    client = _home_client(home, workspace, cluster)
    # A misspelt name fails here, and not later in every command of that shell.
    if virtual_cluster_id is None:
        client.get_cluster()
    else:
        client.get_virtual_cluster(virtual_cluster_id)
    token = home.token.read_text().strip()
    variables = {
        "RAYPLEX_ADDRESS": client.address.server,
        "RAYPLEX_TOKEN": token,
        "RAY_ADDRESS": client.address._replace(virtual_cluster_id=virtual_cluster_id).endpoint,
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": token,
    }
    if virtual_cluster_id is not None:
        # The `serve` command has a variable of its own.
        variables["RAY_DASHBOARD_ADDRESS"] = variables["RAY_ADDRESS"]
    if output_format in ("json", "yaml"):
        echo_data(variables, output_format)
    else:
        click.echo("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()))
