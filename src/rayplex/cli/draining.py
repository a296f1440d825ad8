"""Waits for drains, and shows what they are waiting for."""

import time
from collections.abc import Callable, Iterable, Iterator

import click

from rayplex.cli.base import Parsed
from rayplex.cli.output import printable
from rayplex.client import Client, Node
from rayplex.core import quantities, wording

MOST_NODES = 100_000

deadline_option = click.option(
    "--deadline",
    "deadline_s",
    type=Parsed(quantities.seconds),
    help="End the work that is still on a draining node after this long, such as 300 or 5m.",
)
no_wait_option = click.option("--no-wait", is_flag=True, help="Return at once, while the nodes drain.")


def pending(client: Client, cluster_ids: Iterable[str]) -> Iterator[str]:
    """What stands between these virtual clusters and their size."""
    unsettled = [each for each in map(client.get_virtual_cluster, cluster_ids) if not each.settled]
    for each in unsettled:
        if each.shortfall:
            yield f"{each.virtual_cluster_id} is short of {wording.nodes(each.shortfall)}."
        if each.draining:
            yield f"{each.virtual_cluster_id} is giving up {wording.nodes(each.draining)}."
    yield from describe(client.list_nodes(limit=20) if unsettled else ())


def describe(nodes: Iterable[Node]) -> Iterator[str]:
    return (f"Node {each.node_id[:8]} of {each.holder}: {each.reason}" for each in nodes if each.state == "draining")


def wait_while(look: Callable[[], Iterable[str]]) -> None:
    """Print each new line, until there is none. An empty one keeps the wait going, and is not printed."""
    shown, began = list[str](), time.monotonic()
    while lines := list(look()):
        for line in lines:
            if line and line not in shown:
                click.echo(printable(line), err=True)
        shown = lines
        time.sleep(min(max((time.monotonic() - began) / 20, 0.05), 2))
