"""The `events` commands of jobs and virtual clusters."""

from collections.abc import Sequence
from dataclasses import asdict

import click

from rayplex.cli.base import stack
from rayplex.cli.output import echo_rows, format_option, local_time
from rayplex.client import Event

event_options = stack(
    click.option(
        "--limit", type=click.IntRange(0, 100_000), default=100, show_default=True, help="The latest this many."
    ),
    format_option,
)


def echo_events(events: Sequence[Event], output_format: str, columns: Sequence[str]) -> None:
    rows = [{"time": local_time(each.at_ms), **asdict(each)} for each in events]
    echo_rows(rows, output_format, "No events", ("time", *columns))
