"""`rayplex cluster`."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from rayplex.cli import draining, shape
from rayplex.cli.base import FILE, Failure, Group, Parsed, confirm, key_option, with_client, with_workspace, yes_option
from rayplex.cli.cluster_output import echo_clusters, echo_diagnostics, echo_notices, show_progress, tail_option
from rayplex.cli.output import echo_data, echo_rows, format_option
from rayplex.client import Client, ClusterSpec, text_files
from rayplex.core import quantities, wording

name_argument = click.argument("cluster_name", metavar="NAME")
wait_option = click.option("--wait", is_flag=True, help="Return only when that is done.")


def seconds_or_never(text: str) -> float:
    return 0 if text.lower() == "never" else quantities.seconds(text)


idle_option = click.option(
    "--idle-suspend",
    type=Parsed(seconds_or_never),
    help="Stop it after it has had no work for this long, such as 30m; or never.",
)


@click.group(cls=Group)
def cluster() -> None:
    """Create and manage whole Ray clusters, and bring in ones that run on your own machines."""


@cluster.command()
@name_argument
@shape.options
@idle_option
@wait_option
@key_option
@with_workspace
def create(client: Client, idle_suspend: float | None, wait: bool, idempotency_key: str | None, **flags: Any) -> None:
    """Create a Standalone cluster, which many jobs and tasks can share."""
    spec = shape.Shape(**flags).applied_to(ClusterSpec(idle_suspend_s=idle_suspend or None))
    created = client.create_cluster(spec, idempotency_key=idempotency_key)
    echo_notices(created.notices)
    _finish(client, wait, "READY")


@cluster.command("list")
@click.option(
    "--type",
    "kind",
    type=click.Choice(["standalone", "rayjob-managed", "attached"], case_sensitive=False),
    help="Default: all.",
)
@format_option
@with_workspace
def list_(client: Client, kind: str | None, output_format: str) -> None:
    """List the workspace's clusters."""
    echo_clusters(client.list_clusters(type=kind), output_format)


@cluster.command()
@name_argument
@format_option
@with_workspace
def get(client: Client, output_format: str) -> None:
    """Show a cluster's status and settings."""
    found = client.get_cluster()
    if output_format == "table":
        echo_clusters([found], output_format)
    else:
        echo_data([asdict(found)], output_format)


@cluster.command()
@name_argument
@wait_option
@yes_option
@with_workspace
def stop(client: Client, wait: bool, yes: bool) -> None:
    """Release a cluster's nodes. Its jobs are interrupted, and their runs fail."""
    if _show_impact(client, "cannot run until it is started"):
        confirm(yes, f"Stop the cluster {client.address.cluster}?")
    client.stop_cluster()
    _finish(client, wait, "SUSPENDED")


@cluster.command()
@name_argument
@wait_option
@with_workspace
def start(client: Client, wait: bool) -> None:
    """Start a stopped or unhealthy cluster, with its virtual clusters. No job or run is resumed."""
    _show_impact(client, "can run once it is READY", with_jobs=False)
    echo_notices(client.start_cluster().notices)
    _finish(client, wait, "READY")


@cluster.command()
@name_argument
@shape.options
@idle_option
@with_workspace
def edit(client: Client, idle_suspend: float | None, **flags: Any) -> None:
    """Change a SUSPENDED cluster. What is not given stays as it is."""
    found = client.get_cluster()
    spec = shape.Shape(**flags).applied_to(found.spec)
    if found.status == "SUSPENDED":
        _show_impact(client, "will get the new resources", with_jobs=False)
    edited = client.edit_cluster(spec if idle_suspend is None else replace(spec, idle_suspend_s=idle_suspend or None))
    echo_notices(edited.notices)
    click.echo(f"Cluster '{edited.name}' edited; `rayplex cluster start {edited.name}` applies it")


@cluster.command()
@name_argument
@shape.count_options
@wait_option
@with_workspace
def scale(client: Client, wait: bool, **flags: Any) -> None:
    """Change a worker group's count, also while the cluster runs. A busy worker goes once its work has left."""
    given, spec = shape.Shape(**flags), client.get_cluster().spec
    if (given.workers, given.min_workers, given.max_workers) == (None, None, None):
        raise click.UsageError("Give --workers, or --min-workers and --max-workers.")
    name = given.group_in([each.name for each in spec.worker_groups])
    wanted = next(each for each in given.applied_to(spec).worker_groups if each.name == name)
    found = client.scale_cluster(wanted.count, wanted.max_count, group=name)
    if wait:
        draining.wait_while(lambda: _scaling(client))
        found = client.get_cluster()
    click.echo(f"Cluster '{found.name}' scaled: Ready {found.ready_workers} / Desired {found.desired_workers}")


@cluster.command()
@name_argument
@wait_option
@yes_option
@with_workspace
def delete(client: Client, wait: bool, yes: bool) -> None:
    """Delete a cluster with its virtual clusters and job records. Its runs and their logs are kept."""
    _show_impact(client, "will have to be bound again")
    confirm(yes, f"Delete the cluster {client.address.cluster}?")
    client.delete_cluster()
    _finish(client, wait, None)


@cluster.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--orphans", is_flag=True, help="All whose run no longer exists.")
@wait_option
@yes_option
@with_workspace
def cleanup(client: Client, names: Sequence[str], orphans: bool, wait: bool, yes: bool) -> None:
    """Delete RayJob-managed clusters now, and stop their runs. The logs are kept."""
    if bool(names) == orphans:
        raise click.UsageError("Give either the names of clusters, or --orphans.")
    found = [client.of_cluster(name).get_cluster() for name in names] or [
        each for each in client.list_clusters(type="rayjob-managed") if each.task is None
    ]
    if not found:
        click.echo("No orphans")
    if unfinished := [each for each in found if each.task_status in ("PENDING", "RUNNING")]:
        click.echo("\n".join(f"Run {each.run} of {each.task} is {each.task_status}." for each in unfinished), err=True)
        confirm(yes, "Stop it and clean up?")
    for each in found:
        client.of_cluster(each.name).clean_up_cluster()
    for each in found:
        _finish(client.of_cluster(each.name), wait, None)


@cluster.command()
@name_argument
@tail_option
@format_option
@with_workspace
def logs(client: Client, tail: int, output_format: str) -> None:
    """Show a cluster's events and node logs, also after it has been stopped or deleted."""
    echo_diagnostics(client.get_diagnostics(), tail, output_format)


@cluster.command()
@name_argument
@click.option("--print-url", is_flag=True, help="Only print the link.")
@with_workspace
def dashboard(client: Client, print_url: bool) -> None:
    """Open Ray's dashboard, read-only. The link works once, within a minute."""
    click.echo(link := client.get_dashboard_link())
    if not print_url and sys.stdout.isatty():
        click.launch(link)


@cluster.command()
@name_argument
@click.option("--agent", "agent_url", required=True, help="The URL that `rayplex agent` printed.")
@click.option("--token-file", type=FILE, required=True, help="A copy of the agent's token file.")
@click.option("--ca-file", type=FILE, help="The certificate that vouches for the agent's.")
@click.option("--dry-run", is_flag=True, help="Only show the nodes, and which of them lack the package.")
@format_option
@with_workspace
def attach(
    client: Client, agent_url: str, token_file: Path, ca_file: Path | None, dry_run: bool, output_format: str
) -> None:
    """Bring a running Ray cluster under Rayplex, without restarting it."""
    certificate = text_files.read_text(ca_file) if ca_file else None
    nodes = client.attach_cluster(
        agent_url, text_files.read_token(token_file), ca_certificate=certificate, dry_run=dry_run
    )
    echo_rows([{**asdict(node), "type": node.type or "(head)"} for node in nodes], output_format, "No nodes")
    for node in nodes:
        if not node.has_package:
            problem = "did not answer" if node.has_package is None else "lacks the rayplex package"
            click.echo(f"Node {node.node_id[:8]} ({node.hostname}, {node.address}) {problem}.", err=True)
    click.echo("Nothing was changed." if dry_run else f"Attached. Its endpoint is {client.address.endpoint}", err=True)


@cluster.command()
@name_argument
@with_workspace
def detach(client: Client) -> None:
    """Take Rayplex's tags off an attached cluster, which goes on running."""
    click.echo(f"Cluster '{client.detach_cluster().name}' detached successfully")


def type_and_price(text: str) -> tuple[str, float | None]:
    node_type, found, amount = text.rpartition("=")
    if not found:
        raise ValueError(f"{text!r} is not TYPE=PRICE")
    return node_type.strip(), quantities.number(amount) if amount.strip() else None


@cluster.command()
@click.argument("prices", nargs=-1, type=Parsed(type_and_price), metavar="[TYPE=PRICE]...")
@format_option
@with_client
def price(client: Client, prices: Sequence[tuple[str, float | None]], output_format: str) -> None:
    """Show or set what one node costs for one hour, for `rayplex usage`. TYPE= removes a price."""
    found = client.set_prices(dict(prices)) if prices else client.get_cluster()
    echo_rows(
        [{"node_type": name, "price": each} for name, each in sorted(found.prices.items())], output_format, "No prices"
    )


def _show_impact(client: Client, on_tasks: str, with_jobs: bool = True) -> bool:
    """Whether any job would be hit."""
    impact = client.get_impact()
    if impact.running_jobs and with_jobs:
        more = f" and {len(impact.running_jobs) - 20} more" if len(impact.running_jobs) > 20 else ""
        click.echo(f"Running jobs that will be interrupted: {', '.join(impact.running_jobs[:20])}{more}.", err=True)
    if impact.queued_jobs and with_jobs:
        click.echo(f"{wording.counted(impact.queued_jobs, 'job in the queue')} will be cancelled.", err=True)
    if impact.bound_tasks:
        click.echo(f"Bound tasks that {on_tasks}: {', '.join(impact.bound_tasks)}.", err=True)
    return bool(impact.running_jobs or impact.queued_jobs)


def _finish(client: Client, wait: bool, goal: str | None) -> None:
    """A `goal` of None is that the cluster has gone."""
    name = client.address.cluster
    if goal is None:
        for _ in client.watch_cluster() if wait else ():
            pass
        click.echo(f"Cluster '{name}' {'deleted' if wait else 'is being deleted'}")
        return
    found = show_progress(client) if wait else client.get_cluster()
    if wait and found.status != goal:
        raise Failure(f"Cluster '{name}' is {found.status}. {found.message or ''} See `rayplex cluster logs {name}`.")
    click.echo(f"Cluster '{name}' is {found.status}")


def _scaling(client: Client) -> list[str]:
    found, nodes = client.get_cluster(), client.list_nodes(limit=draining.MOST_NODES)
    surplus = sum(each.state != "dead" and bool(each.type) for each in nodes) > sum(
        each.most for each in found.spec.worker_groups
    )
    if found.status != "READY" or not (surplus or found.ready_workers < found.desired_workers):
        return []
    return [
        f"Ready {found.ready_workers} / Desired {found.desired_workers}. {found.message or ''}".strip(),
        *draining.describe(nodes),
    ]
