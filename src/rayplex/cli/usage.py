"""`rayplex usage`."""

import contextlib
import time
from datetime import datetime, timezone
from typing import Any

import click

from rayplex.cli.base import Command, Parsed, with_client
from rayplex.cli.output import echo_csv, echo_data, format_option_with, table
from rayplex.client import Client
from rayplex.core import quantities
from rayplex.core.usage_report import HOURS, total_of

_BY = {"virtual_cluster": "virtual_cluster_id", "user": "user", "node_type": "node_type"}


def fields(text: str) -> list[str]:
    names = [each.strip().lower().replace("-", "_").removesuffix("_id") for each in text.split(",") if each.strip()]
    if unknown := [each for each in names if each not in _BY]:
        raise ValueError(f"{unknown[0]!r} is not virtual-cluster, user or node-type")
    return [_BY[each] for each in dict.fromkeys(names)]


def moment(text: str) -> int:
    with contextlib.suppress(ValueError):
        given = datetime.fromisoformat(text.strip().upper().replace("Z", "+00:00"))
        return max(round(1000 * given.replace(tzinfo=given.tzinfo or timezone.utc).timestamp()), 0)
    with contextlib.suppress(ValueError):
        if not text.strip().isdecimal():
            return max(round(1000 * (time.time() - quantities.seconds(text))), 0)
    raise ValueError(f"{text!r} is not a date such as 2027-01-31, or a time ago such as 7d")


@click.command(cls=Command)
@click.option(
    "--by",
    type=Parsed(fields),
    default="virtual-cluster",
    show_default=True,
    help="Any of virtual-cluster, user and node-type, with commas.",
)
@click.option(
    "--period", type=click.Choice(["hour", "day", "week", "month"], case_sensitive=False), help="Rows for each, in UTC."
)
@click.option("--since", "since_ms", type=Parsed(moment), help="A date or time in UTC, or how long ago, such as 7d.")
@click.option("--until", "until_ms", type=Parsed(moment), help="Like --since. A date means its start.")
@click.option(
    "--all-clusters",
    is_flag=True,
    help="Of the whole workspace, with services and RayJob-managed and deleted clusters.",
)
@format_option_with("csv")
@with_client
def usage(client: Client, output_format: str, **query: Any) -> None:
    """Show the node, CPU and GPU hours held and used, queue waits and cost."""
    if (query["since_ms"] or 0) >= (query["until_ms"] or float("inf")):
        raise click.UsageError("--since must be before --until.")
    report = client.get_usage(**query)
    found = [{"period": _utc(each.period_start_ms), **vars(each)} for each in report]
    keys = [*(["period"] if query["period"] else []), *query["by"]]
    priced = any(row["cost"] is not None for row in found)
    columns = [*keys, *HOURS, "jobs_started", "mean_wait_s", *(["cost"] if priced or output_format == "csv" else [])]
    if output_format in ("json", "yaml"):
        echo_data(found, output_format)
    elif output_format == "csv":
        echo_csv(found, columns)
    elif not found:
        click.echo("No usage on record")
    else:
        rows = [*found, {**vars(total_of(report)), **dict.fromkeys(keys), keys[0]: "(total)"}] if keys else found
        click.echo(table([{name: _rounded(row[name]) for name in columns} for row in rows]))


def _rounded(value: object) -> object:
    return f"{value:.3f}" if isinstance(value, float) else value


def _utc(at_ms: int | None) -> str | None:
    return None if at_ms is None else f"{datetime.fromtimestamp(at_ms // 1000, timezone.utc):%Y-%m-%dT%H:%MZ}"
