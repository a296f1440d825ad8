"""`rayplex doctor`."""

import os
from collections.abc import Iterator

import click

from rayplex import __version__
from rayplex.cli.base import Command
from rayplex.cli.foreground import database_option
from rayplex.cli.output import echo_data, format_option, printable
from rayplex.client import Client, Cluster, RayplexError
from rayplex.core.findings import Finding
from rayplex.home import Home


@click.command(cls=Command)
@click.option("--address", help="The server to check. Default: as for any other command.")
@database_option
@format_option
def doctor(address: str | None, database_url: str | None, output_format: str) -> None:
    """Check this machine, its home and database, the server and its clusters. Exits with 1 if it finds a problem."""
    home = Home.current()
    findings = [*_of_installation(home, database_url), *_of_server(home, address)]
    if output_format in ("json", "yaml"):
        echo_data([each._asdict() for each in findings], output_format)
    else:
        for each in findings:
            click.echo(f"{each.result:8} {each.check:13} {printable(each.found)}")
            if each.remedy:
                click.echo(f"{'':22} {each.remedy}")
    if any(each.result == "problem" for each in findings):
        raise SystemExit(1)


def _of_installation(home: Home, database_url: str | None) -> Iterator[Finding]:
    from rayplex import daemon

    try:
        daemon.require_server_extra()
    except RayplexError as error:
        yield Finding("installation", "warning", f"Rayplex {__version__} can only be a client here.", str(error))
        return
    from rayplex import checkup

    yield Finding("installation", "ok", f"Rayplex {__version__} has the server's libraries.")
    yield from checkup.of_machine(home)
    yield from checkup.of_database(home, database_url)


def _of_server(home: Home, address: str | None) -> Iterator[Finding]:
    if not (address or os.environ.get("RAYPLEX_ADDRESS") or os.environ.get("RAY_ADDRESS") or home.server_is_running()):
        yield Finding("server", "warning", "None is running for this home.", "`rayplex up` starts one.")
        return
    try:
        client = Client(address, timeout=10)
        status = client.server_status()
    except RayplexError as error:
        yield Finding(
            "server", "problem", str(error), "`rayplex env`, run beside the server, prints its address and token."
        )
        return
    found = f"{client.address.server} runs Rayplex {status.version}."
    if status.version == __version__:
        yield Finding("server", "ok", found)
    else:
        yield Finding("server", "warning", found, f"This is {__version__}. Upgrade the older, and restart the server.")
    for cluster in status.clusters:
        yield _of_cluster(cluster, status.version)


def _of_cluster(cluster: Cluster, server_version: str) -> Finding:
    found = f"{cluster.workspace}/{cluster.name} is {cluster.status}. {cluster.message or ''}".strip()
    look = f"See `rayplex cluster logs {cluster.name} --workspace {cluster.workspace}`."
    if cluster.status == "UNHEALTHY":
        return Finding("cluster", "problem", found, look)
    if cluster.status == "READY" and cluster.ready_workers < cluster.desired_workers:
        return Finding("cluster", "warning", found, look)
    if cluster.agent_version not in (None, server_version):
        remedy = f"Restart the agent from Rayplex {server_version}; running jobs go on."
        return Finding("cluster", "warning", f"{found} Its agent is from Rayplex {cluster.agent_version}.", remedy)
    return Finding("cluster", "ok", found)
