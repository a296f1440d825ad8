"""`rayplex node`."""

from dataclasses import asdict

import click

from rayplex.cli import draining, foreground
from rayplex.cli.base import Group, with_client
from rayplex.cli.output import echo_rows, format_option, local_time
from rayplex.client import Client


@click.group(cls=Group, commands=[foreground.start])
def node() -> None:
    """List and cordon nodes, and run them on your own machines."""


@node.command("list")
@format_option
@click.option("--virtual-cluster-id", help="Only the nodes of this virtual cluster and its children.")
@click.option("--limit", type=click.IntRange(0, 99_999), default=100, show_default=True, help="The most nodes to show.")
@with_client
def list_(client: Client, output_format: str, virtual_cluster_id: str | None, limit: int) -> None:
    """List the workers: who holds each, and what keeps it there."""
    found = client.list_nodes(virtual_cluster_id=virtual_cluster_id, limit=limit + 1)
    rows = [{**asdict(each), "node": each.node_id[:8], "deadline": local_time(each.deadline_ms)} for each in found]
    columns = ("node", "machine", "type", "holder", "state", "deadline", "reason")
    echo_rows(rows[:limit], output_format, "No nodes", columns)
    if len(found) > limit:
        click.echo(f"Only the first {limit} are shown; raise --limit.", err=True)


@node.command()
@click.argument("machine")
@draining.deadline_option
@draining.no_wait_option
@with_client
def cordon(client: Client, machine: str, deadline_s: float | None, no_wait: bool) -> None:
    """Drain a machine for maintenance. It gets no work, even after a restart, until it is uncordoned."""
    client.cordon(machine, deadline_s=deadline_s)
    if not no_wait:
        nodes = client.list_nodes
        draining.wait_while(
            lambda: draining.describe(each for each in nodes(limit=draining.MOST_NODES) if each.machine == machine)
        )
    click.echo(f"Machine '{machine}' is cordoned{'' if no_wait else ' and empty'}")


@node.command()
@click.argument("machine")
@with_client
def uncordon(client: Client, machine: str) -> None:
    """Let a cordoned machine take work again."""
    client.uncordon(machine)
    click.echo(f"Machine '{machine}' is back in use")
