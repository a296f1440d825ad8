"""`rayplex vcluster`. These same commands answer to `ray vcluster`, `ray list vclusters` and `ray get vclusters`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from rayplex.cli import draining, settings
from rayplex.cli.base import FILE, REPLICA_SETS, Failure, Group, stack, with_client
from rayplex.cli.events import echo_events, event_options
from rayplex.cli.output import echo_data, format_option, table
from rayplex.client import Client, Difference, RayplexError, VirtualCluster

_RULE = "-" * 30

id_option = click.option("--id", "cluster_id", required=True, help="The virtual cluster's id.")
replica_sets_option = click.option(
    "--replica-sets",
    type=REPLICA_SETS,
    required=True,
    help='How many nodes of each type, such as \'{"a": 2, "b": 1}\'.',
)
drain_options = stack(
    click.option("--drain", is_flag=True, help="Take busy nodes too, once their work has left."),
    draining.deadline_option,
    draining.no_wait_option,
)
wait_option = click.option("--wait", is_flag=True, help="Return only when the nodes have moved.")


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
@drain_options
@settings.options("replica_sets")
@with_client
def create(
    client: Client,
    cluster_id: str,
    replica_sets: dict[str, int],
    divisible: bool,
    parent: str | None,
    drain: bool,
    deadline_s: float | None,
    no_wait: bool,
    **flags: Any,
) -> None:
    """Create a virtual cluster from idle nodes. The replica sets are guaranteed to it."""
    with _failing_to("create", cluster_id):
        created = client.create_virtual_cluster(
            cluster_id,
            replica_sets,
            divisible=divisible,
            parent_id=parent,
            policy=settings.policy_from(flags),
            drain=drain,
            deadline_s=deadline_s,
        )
    if created.shortfall:
        _see_through(client, [created.virtual_cluster_id], not no_wait)
    click.echo(f"Virtual cluster '{created.virtual_cluster_id}' created successfully")


@vcluster.command()
@id_option
@replica_sets_option
@click.option("--divisible", is_flag=True, help="Fail unless it is divisible; the kind cannot be changed.")
@click.option("--revision", type=int, default=0, help="Fail unless this is its revision. 0 means the latest.")
@drain_options
@with_client
def update(
    client: Client,
    cluster_id: str,
    replica_sets: dict[str, int],
    divisible: bool,
    revision: int,
    drain: bool,
    deadline_s: float | None,
    no_wait: bool,
) -> None:
    """Grow or shrink a virtual cluster to the given replica sets. Without --drain, only idle nodes move."""
    with _failing_to("update", cluster_id):
        updated = client.update_virtual_cluster(
            cluster_id,
            replica_sets,
            revision=revision or None,
            divisible=divisible or None,
            drain=drain,
            deadline_s=deadline_s,
        )
    if drain or updated.shortfall:
        _see_through(client, [cluster_id], not no_wait)
    click.echo(f"Virtual cluster '{cluster_id}' updated successfully")


@vcluster.command()
@click.argument("virtual_cluster_id")
@settings.options()
@click.option("--revision", type=int, help="Fail unless this is its revision.")
@draining.deadline_option
@wait_option
@with_client
def configure(
    client: Client, virtual_cluster_id: str, revision: int | None, deadline_s: float | None, wait: bool, **flags: Any
) -> None:
    """Change the limits and queue rules of a virtual cluster, or the rules of the primary, kPrimaryClusterID.

    The value `default` resets a setting. Nodes drain until a new minimum or maximum is met.
    """
    if not (policy := settings.policy_from(flags)):
        raise click.UsageError("Give at least one setting; see --help.")
    with _failing_to("configure", virtual_cluster_id):
        client.configure_virtual_cluster(virtual_cluster_id, policy, revision=revision, deadline_s=deadline_s)
    _see_through(client, [virtual_cluster_id], wait)
    click.echo(f"Virtual cluster '{virtual_cluster_id}' configured successfully")


@vcluster.command()
@click.argument("virtual_cluster_id")
@click.option("--node", "node_ids", multiple=True, help="A node's id, or its start. Default: all its nodes.")
@draining.deadline_option
@draining.no_wait_option
@with_client
def drain(
    client: Client, virtual_cluster_id: str, node_ids: Sequence[str], deadline_s: float | None, no_wait: bool
) -> None:
    """Give nodes back to the parent as their work leaves. The guaranteed size shrinks to what is left."""
    with _failing_to("drain", virtual_cluster_id):
        client.drain_virtual_cluster(virtual_cluster_id, node_ids or None, deadline_s=deadline_s)
    _see_through(client, [virtual_cluster_id], not no_wait)
    click.echo(f"Virtual cluster '{virtual_cluster_id}' {'is draining' if no_wait else 'drained successfully'}")


@vcluster.command()
@click.argument("file", type=FILE)
@click.option("--dry-run", is_flag=True, help="Only check the file and show the difference.")
@draining.deadline_option
@wait_option
@format_option
@with_client
def apply(client: Client, file: Path, dry_run: bool, deadline_s: float | None, wait: bool, output_format: str) -> None:
    """Create, update and remove virtual clusters until they match a YAML file, or change nothing."""
    from rayplex.cli.tree_file import TreeFile

    tree = TreeFile(file)
    try:
        differences = client.apply_virtual_clusters(
            tree.virtual_clusters, primary=tree.primary, dry_run=dry_run, deadline_s=deadline_s
        )
    except RayplexError as error:
        raise tree.blame(error) from error
    if output_format in ("json", "yaml"):
        echo_data(list(map(asdict, differences)), output_format)
    else:
        click.echo("\n".join(map(_describe, differences)) or "The virtual clusters already match the file.")
    if dry_run:
        click.echo("Nothing was changed.", err=True)
    else:
        logical = client.list_virtual_clusters(detail=True, limit=100_000)[1:]
        unsettled = (each for each in logical if each.virtual_cluster_id in tree.ids and not each.settled)
        _see_through(client, [each.virtual_cluster_id for each in unsettled], wait)


@vcluster.command()
@click.argument("virtual_cluster_id")
@event_options
@with_client
def events(client: Client, virtual_cluster_id: str, limit: int, output_format: str) -> None:
    """Show what has happened to a virtual cluster and its jobs."""
    found = client.list_virtual_cluster_events(virtual_cluster_id, limit=limit)
    echo_events(found, output_format, ("submission_id", "message"))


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


def _see_through(client: Client, cluster_ids: Sequence[str], wait: bool) -> None:
    if wait:
        draining.wait_while(lambda: draining.pending(client, cluster_ids))
    elif lines := list(draining.pending(client, cluster_ids)):
        click.echo("\n".join(lines), err=True)


def _describe(difference: Difference) -> str:
    def shown(value: object) -> str:
        return f"{value:.12g}" if isinstance(value, float) else json.dumps(value)

    lines = [f"{difference.action} {difference.virtual_cluster_id}"]
    for field, value in difference.after.items():
        before = f"{shown(difference.before[field])} -> " if field in difference.before else ""
        lines.append(f"    {settings.name_of(field)}: {before}{shown(value)}")
    return "\n".join(lines)


def _echo(clusters: Sequence[VirtualCluster], output_format: str, detail: bool) -> None:
    rows = [{name: value for name, value in asdict(each).items() if value is not None} for each in clusters]
    if not rows and output_format in ("default", "table"):
        click.echo("No resource in the cluster")
    elif output_format == "table" or (output_format == "default" and not detail):
        heading = f"\n======== List: {datetime.now()} ========\nStats:\n{_RULE}\nTotal: {len(rows)}\n\nTable:\n{_RULE}"
        click.echo(f"{heading}\n{table(rows, numbered=True)}\n")
    else:
        echo_data(rows, output_format)
