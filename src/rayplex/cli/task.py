"""`rayplex task`: publishing. `runs.py` has its commands for runs."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from rayplex.cli import runs
from rayplex.cli.base import Failure, Group, confirm, with_workspace, yes_option
from rayplex.cli.cluster_output import echo_notices
from rayplex.cli.output import echo_data, echo_rows, format_option, local_time, printable
from rayplex.cli.task_options import clear_option, definition_options, options_from, target_options
from rayplex.client import CheckReport, Client, Task


@click.group(cls=Group, commands=runs.COMMANDS)
def task() -> None:
    """Publish code as tasks, and run them by hand or on a schedule."""


@task.command()
@click.argument("name")
@click.argument("code", metavar="FILE", type=click.Path(exists=True, path_type=Path))
@definition_options
@with_workspace
def publish(client: Client, name: str, code: Path, **flags: Any) -> None:
    """Publish a file or a project folder. A name that exists gets a new version, with only what is given here."""
    if "target" not in (options := options_from(flags)):
        raise click.UsageError("Give either --cluster or --managed.")
    _echo_published(*client.publish_task(name, code, **options))


@task.command()
@click.argument("name")
@definition_options
@clear_option
@with_workspace
def update(client: Client, name: str, **flags: Any) -> None:
    """Change how a task runs, as a new version of the same code. Runs under way are not affected."""
    if not (options := options_from(flags, client.get_task(name))):
        raise click.UsageError("Give at least one change; see --help.")
    _echo_published(*client.update_task(name, **options))


@task.command()
@click.argument("what", metavar="FILE_OR_NAME")
@target_options
@format_option
@with_workspace
def check(client: Client, what: str, output_format: str, **flags: Any) -> None:
    """Look for uses of Ray that fail or are deprecated, and requests that the target can never meet.

    Takes a file, a folder or a published task. Exits with 1 if it finds any.
    """
    options = options_from(flags)
    if Path(what).exists():
        report = client.check_code(what, **options)
    elif options or "/" in what:
        raise click.BadParameter(f"{what} does not exist.", param_hint="FILE")
    else:
        report = client.check_task(what)
    if output_format == "default":
        click.echo(_findings(report) or "No findings")
    else:
        echo_rows(list(map(asdict, report.findings)), output_format, "No findings")
    if report.findings:
        raise Failure(f"{len(report.findings)} found.")


@task.command("list")
@format_option
@with_workspace
def list_(client: Client, output_format: str) -> None:
    """List the published tasks."""
    _echo_tasks(client.list_tasks(), output_format)


@task.command()
@click.argument("name")
@format_option
@with_workspace
def get(client: Client, name: str, output_format: str) -> None:
    """Show a task's latest version."""
    _echo_tasks([client.get_task(name)], "yaml" if output_format == "default" else output_format)


@task.command()
@click.argument("name")
@yes_option
@with_workspace
def delete(client: Client, name: str, yes: bool) -> None:
    """Delete a task with its runs and their logs."""
    confirm(yes, f"Delete the task {name} and the logs of its {client.get_task(name).runs} runs?")
    client.delete_task(name)
    click.echo(f"Task '{name}' deleted")
    if orphans := [
        each.name for each in client.list_clusters(type="rayjob-managed") if not each.task and each.status != "DELETING"
    ]:
        click.echo(
            f"`rayplex cluster cleanup --orphans` deletes the clusters that were kept: {', '.join(orphans)}.", err=True
        )


def _findings(report: CheckReport) -> str:
    return "\n".join(
        printable(f"{each.file}:{each.line}: {each.message} {each.replacement} [{each.rule}]")
        for each in report.findings
    )


def _echo_published(published: Task, report: CheckReport) -> None:
    echo_notices(report.notices)
    if report.findings:
        click.echo(_findings(report), err=True)
    due = f"; it next runs at {local_time(published.next_run_ms)}" if published.next_run_ms else ""
    click.echo(f"Task '{published.name}' published as version {published.version}{due}")


def _echo_tasks(tasks: list[Task], output_format: str) -> None:
    if output_format in ("json", "yaml"):
        echo_data(list(map(asdict, tasks)), output_format)
        return
    rows = [
        {
            **{name: getattr(each, name) for name in ("name", "version", "owner", "mode")},
            "cluster": "/".join(filter(None, (each.cluster, each.virtual_cluster_id))) + " (stale)" * bool(each.stale),
            "schedule": each.schedule and each.schedule.cron,
            "next_run": local_time(each.next_run_ms),
            "last_run": each.last_run_status,
        }
        for each in tasks
    ]
    echo_rows(rows, output_format, "No tasks")
