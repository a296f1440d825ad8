"""`rayplex vcluster`. These same commands answer to `ray vcluster`, `ray list vclusters` and `ray get vclusters`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime

import click

from rayplex.cli.base import REPLICA_SETS, Failure, Group, with_client
from rayplex.cli.output import echo_data, format_option, table
from rayplex.client import Client, RayplexError, VirtualCluster

_RULE = "-" * 30

id_option = click.option("--id", "cluster_id", required=True, help="The virtual cluster's id.")
replica_sets_option = click.option(
    "--replica-sets",
    type=REPLICA_SETS,
    required=True,
    help='How many nodes of each type, such as \'{"a": 2, "b": 1}\'.',
)


@click.group(cls=Group)
def vcluster() -> None:
    """Split the cluster into virtual clusters."""


@contextmanager
def _failing_to(verb: str, cluster_id: str) -> Iterator[None]:
    try:
        yield
    except RayplexError as error:
        raise Failure(f"Failed to {verb} virtual cluster {cluster_id!r}: {error}") from error


@vcluster.command()
@id_option
@replica_sets_option
@click.option("--divisible", is_flag=True, help="Let it be divided into logical and job clusters.")
@click.option("--parent", help="Take the nodes from this divisible cluster; the id becomes PARENT##ID.")
@with_client
def create(client: Client, cluster_id: str, replica_sets: dict[str, int], divisible: bool, parent: str | None) -> None:
    """Create a virtual cluster from idle nodes."""
    with _failing_to("create", cluster_id):
        created = client.create_virtual_cluster(cluster_id, replica_sets, divisible=divisible, parent_id=parent)
    click.echo(f"Virtual cluster '{created.virtual_cluster_id}' created successfully")


@vcluster.command()
@id_option
@replica_sets_option
@click.option("--divisible", is_flag=True, help="Fail unless it is divisible; the kind cannot be changed.")
@click.option("--revision", type=int, default=0, help="Fail unless this is its revision. 0 means the latest.")
@with_client
def update(client: Client, cluster_id: str, replica_sets: dict[str, int], divisible: bool, revision: int) -> None:
    """Grow or shrink a virtual cluster to the given replica sets. Only idle nodes move."""
    with _failing_to("update", cluster_id):
        client.update_virtual_cluster(cluster_id, replica_sets, revision=revision or None, divisible=divisible or None)
    click.echo(f"Virtual cluster '{cluster_id}' updated successfully")


@vcluster.command()
@click.argument("virtual_cluster_id")
@with_client
def remove(client: Client, virtual_cluster_id: str) -> None:
    """Give an idle virtual cluster's nodes back to its parent."""
    with _failing_to("remove", virtual_cluster_id):
        client.remove_virtual_cluster(virtual_cluster_id)
    click.echo(f"Virtual cluster '{virtual_cluster_id}' removed successfully")


@vcluster.command("list")
@format_option
@click.option(
    "-f", "--filter", "filters", multiple=True, help="KEY=VALUE or KEY!=VALUE; divisible or virtual_cluster_id."
)
@click.option("--limit", type=click.IntRange(0, 10_000), default=100, show_default=True, help="The most rows to show.")
@click.option("--detail", is_flag=True, help="Also show the nodes and the revision.")
@with_client
def list_(client: Client, output_format: str, filters: Sequence[str], limit: int, detail: bool) -> None:
    """List the virtual clusters."""
    found = client.list_virtual_clusters(filters=filters, limit=limit + 1, detail=detail)
    _echo(found[:limit], output_format, detail)
    if len(found) > limit:
        click.echo(f"Only the first {limit} are shown; raise --limit or use --filter.", err=True)


@vcluster.command()
@click.argument("virtual_cluster_id")
@format_option
@with_client
def get(client: Client, virtual_cluster_id: str, output_format: str) -> None:
    """Show one virtual cluster with its nodes and revision."""
    _echo([client.get_virtual_cluster(virtual_cluster_id)], output_format, detail=True)


def _echo(clusters: Sequence[VirtualCluster], output_format: str, detail: bool) -> None:
    rows = [{name: value for name, value in asdict(each).items() if value is not None} for each in clusters]
    if not rows and output_format in ("default", "table"):
        click.echo("No resource in the cluster")
    elif output_format == "table" or (output_format == "default" and not detail):
        heading = f"\n======== List: {datetime.now()} ========\nStats:\n{_RULE}\nTotal: {len(rows)}\n\nTable:\n{_RULE}"
        click.echo(f"{heading}\n{table(rows, numbered=True)}\n")
    else:
        echo_data(rows, output_format)
