"""Clusters, their progress and their diagnostics, as the commands show them."""

from collections.abc import Sequence
from dataclasses import asdict

import click

from rayplex.cli.events import echo_events
from rayplex.cli.output import echo_data, echo_rows, local_time, printable
from rayplex.client import Client, Cluster, Diagnostics

tail_option = click.option(
    "--tail", type=click.IntRange(0), default=20, show_default=True, help="Lines of each node log."
)


def echo_clusters(clusters: Sequence[Cluster], output_format: str) -> None:
    if output_format in ("json", "yaml"):
        echo_data(list(map(asdict, clusters)), output_format)
        return
    rows = [
        {
            **{name: getattr(each, name) for name in ("name", "type", "status", "task_status", "ray_version")},
            "workers": f"Ready {each.ready_workers} / Desired {each.desired_workers}",
            "image": each.image if each.image_in_use or not each.image else f"{each.image} (not used)",
            "created": local_time(each.created_ms),
            "message": each.message or (f"Cleanup at {local_time(each.cleanup_ms)}." if each.cleanup_ms else None),
        }
        for each in clusters
    ]
    echo_rows(rows, output_format, "No clusters")


def echo_notices(notices: Sequence[str]) -> None:
    for notice in notices:
        click.echo(f"Note: {notice}", err=True)


def show_progress(client: Client) -> Cluster:
    """Returns the cluster once it is no longer in transition."""
    shown = None
    for cluster in client.watch_cluster():
        workers = f"Ready {cluster.ready_workers} / Desired {cluster.desired_workers}"
        line = f"{cluster.message or f'{cluster.status}.'} {workers}"
        if cluster.in_transition and line != shown:
            click.echo(shown := line, err=True)
    return client.get_cluster()


def echo_diagnostics(found: Diagnostics, tail: int, output_format: str) -> None:
    if output_format in ("json", "yaml"):
        echo_data([asdict(found)], output_format)
        return
    for sentence in found.diagnosis:
        click.echo(f"Diagnosis: {printable(sentence)}\n")
    echo_events(found.events, output_format, ("submission_id", "message"))
    for name, text in found.logs.items() if tail else ():
        lines = [line for line in text.splitlines() if line.strip() and not line.startswith("[state-dump]")]
        click.echo("\n".join([f"\n==> {name} <==", *lines[-tail:]]))
