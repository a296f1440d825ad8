"""The commands of `rayplex job` that are about its place in the queue."""

from dataclasses import asdict

import click

from rayplex.cli.base import Command, with_client
from rayplex.cli.output import echo_data, format_option, local_time, table
from rayplex.client import Client
from rayplex.core import wording


@click.command(cls=Command)
@click.argument("job_id")
@format_option
@with_client
def why(client: Client, job_id: str, output_format: str) -> None:
    """Show why a job waits: its place, what it lacks, who holds that, and when it should start."""
    found = client.explain_job(job_id)
    if output_format in ("json", "yaml"):
        echo_data([asdict(found)], output_format)
        return
    click.echo(found.summary)
    if found.place:
        estimate = local_time(found.estimated_start_ms)
        start = (
            f"by {estimate}, if every job runs to its time limit" if estimate else "unknown; time limits do not tell"
        )
        click.echo(f"Place: {found.place} of {found.queue_length}\nEstimated start: {start}")
    if found.lacks:
        click.echo(f"Lacks: {wording.amounts(found.lacks)}")
    holders = [
        {
            "held_by": f"{each.kind.replace('_', ' ')} {each.id}",
            "holds": wording.amounts(each.holds),
            "until": local_time(each.until_ms),
        }
        for each in found.held_by
    ]
    if holders:
        click.echo(f"\n{table(holders)}")


@click.command(cls=Command)
@click.argument("job_id")
@with_client
def hold(client: Client, job_id: str) -> None:
    """Keep a queued job from starting."""
    click.echo(f"Job '{client.change_job(job_id, held=True).submission_id}' is held")


@click.command(cls=Command)
@click.argument("job_id")
@with_client
def release(client: Client, job_id: str) -> None:
    """Let a held job start."""
    click.echo(f"Job '{client.change_job(job_id, held=False).submission_id}' is released")


@click.command(cls=Command, context_settings={"ignore_unknown_options": True})
@click.argument("job_id")
@click.argument("value", type=int)
@with_client
def priority(client: Client, job_id: str, value: int) -> None:
    """Give an unfinished job another priority. Higher starts first."""
    click.echo(f"Job '{client.change_job(job_id, priority=value).submission_id}' has priority {value}")


COMMANDS = [why, hold, release, priority]
