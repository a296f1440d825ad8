"""The commands of `rayplex task` that are about runs."""

from dataclasses import asdict

import click

from rayplex.cli import draining
from rayplex.cli.base import Command, Failure, key_option, stack, with_workspace
from rayplex.cli.cluster_output import echo_diagnostics, tail_option
from rayplex.cli.output import echo_rows, format_option, local_time
from rayplex.client import Client, Run

one_run = stack(
    click.argument("name"), click.option("--run", "number", type=click.IntRange(1), help="Default: the latest.")
)


@click.command(cls=Command)
@click.argument("name")
@click.option("--version", type=click.IntRange(1), help="Default: the latest.")
@click.option("--wait", is_flag=True, help="Follow the log, and exit with 0 only if the run succeeds.")
@key_option
@with_workspace
def run(client: Client, name: str, version: int | None, wait: bool, idempotency_key: str | None) -> None:
    """Run a task now."""
    started = client.run_task(name, version=version, idempotency_key=idempotency_key)
    click.echo(f"Run {started.number} of '{name}' started, with version {started.version}")
    if wait:
        draining.wait_while(lambda: _why_pending(client.get_run(name, started.number)))
        _echo_log(client, name, started.number, follow=True)
        ended = client.wait_for_run(name, started.number)
        if ended.status != "SUCCEEDED":
            raise Failure(f"{_verdict(ended)}: {ended.message}")
        click.echo(_verdict(ended))


@click.command(cls=Command)
@click.argument("name", required=False)
@click.option("--before", type=click.IntRange(1), help="Only the task's runs with a lower number.")
@click.option("--limit", type=click.IntRange(0, 100_000), default=100, show_default=True, help="The most runs to show.")
@format_option
@with_workspace
def runs(client: Client, name: str | None, before: int | None, limit: int, output_format: str) -> None:
    """List the runs of a task, or of all, the newest first."""
    if before and not name:
        raise click.UsageError("--before needs the name of a task.")
    rows = [
        {**asdict(each), "created": local_time(each.created_ms)}
        for each in client.list_runs(name, before=before, limit=limit)
    ]
    echo_rows(
        rows, output_format, "No runs", ("task", "number", "version", "status", "cluster", "user", "created", "message")
    )


@click.command(cls=Command)
@one_run
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends.")
@click.option("--diagnostics", is_flag=True, help="Show its cluster's events and node logs instead.")
@tail_option
@with_workspace
def logs(client: Client, name: str, number: int | None, follow: bool, diagnostics: bool, tail: int) -> None:
    """Print a run's output, also after its cluster has gone."""
    if diagnostics:
        echo_diagnostics(client.get_run_diagnostics(name, number), tail, "default")
    else:
        _echo_log(client, name, number, follow)


@click.command(cls=Command)
@one_run
@with_workspace
def stop(client: Client, name: str, number: int | None) -> None:
    """Stop a run."""
    found = client.get_run(name, number)
    client.stop_run(name, found.number)
    click.echo(_verdict(client.wait_for_run(name, found.number)) + ", before this command" * found.finished)


@click.command(cls=Command)
@one_run
@with_workspace
def suspend(client: Client, name: str, number: int | None) -> None:
    """End a run's attempt and delete its RayJob-managed cluster, until it is resumed."""
    click.echo(f"Run {client.suspend_run(name, number).number} of '{name}' is being suspended")


@click.command(cls=Command)
@one_run
@with_workspace
def resume(client: Client, name: str, number: int | None) -> None:
    """Start a suspended run from the beginning, on a new cluster."""
    click.echo(f"Run {client.suspend_run(name, number, suspend=False).number} of '{name}' is resumed")


COMMANDS = [run, runs, logs, stop, suspend, resume]


def _why_pending(found: Run) -> list[str]:
    """Once its job is on its way to a node, the log tells the rest. Between two steps it has no message."""
    waits = found.status == "PENDING" and not (found.message or "").startswith("Job ")
    return [found.message or ""] if waits else []


def _echo_log(client: Client, name: str, number: int | None, follow: bool) -> None:
    for text in client.stream_run_logs(name, number, follow=follow):
        click.echo(text, nl=False)


def _verdict(ended: Run) -> str:
    return (
        f"Run {ended.number} of '{ended.task}' {'was stopped' if ended.status == 'STOPPED' else ended.status.lower()}"
    )
