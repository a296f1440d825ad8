"""The commands of `rayplex job` that are about where it ran, and what it left behind."""

from dataclasses import asdict

import click

from rayplex.cli.base import Command, Failure, with_client
from rayplex.cli.output import echo_data, echo_rows, format_option
from rayplex.client import Client

_LEFTOVER_COLUMNS = ("submission_id", "virtual_cluster_id", "kind", "name", "namespace", "class_name", "state")


@click.command(cls=Command)
@click.argument("job_id")
@format_option
@with_client
def audit(client: Client, job_id: str, output_format: str) -> None:
    """Check where Ray ran a job's work against who held each node. Exits with 0 only if all stayed inside.

    JOB_ID may also be Ray's id for a driver that bypassed Rayplex.
    """
    found = client.audit_job(job_id)
    if output_format in ("json", "yaml"):
        echo_data([asdict(found)], output_format)
    else:
        rows = [{**asdict(each), "node_id": each.node_id[:8]} for each in found.findings]
        echo_rows(rows, output_format, "No work on record")
        for gap in found.gaps:
            click.echo(f"The record is cut short. {gap}")
        if found.verdict == "inside":
            click.echo(f"All recorded work of job '{job_id}' ran inside {found.virtual_cluster_id}.")
    problems = {
        "outside": f"ran work outside {found.virtual_cluster_id}",
        "bypassed": "bypassed Rayplex, so it ran in no virtual cluster",
        "unknown": "cannot be audited",
    }
    if found.verdict in problems:
        raise Failure(f"Job '{job_id}' {problems[found.verdict]}.")


@click.command(cls=Command)
@format_option
@with_client
def leftovers(client: Client, output_format: str) -> None:
    """List the detached actors and placement groups that finished jobs left behind."""
    echo_rows(list(map(asdict, client.list_leftovers())), output_format, "Nothing was left behind", _LEFTOVER_COLUMNS)


@click.command(cls=Command)
@click.argument("job_id")
@format_option
@with_client
def reap(client: Client, job_id: str, output_format: str) -> None:
    """End all that a finished job left behind, and list it."""
    echo_rows(list(map(asdict, client.reap_job(job_id))), output_format, "Nothing was left behind", _LEFTOVER_COLUMNS)


COMMANDS = [audit, leftovers, reap]
