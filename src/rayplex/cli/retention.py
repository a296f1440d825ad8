"""`rayplex retention`."""

import re
from dataclasses import asdict

import click

from rayplex.cli.base import Group, Parsed, confirm, stack, with_workspace, yes_option
from rayplex.cli.output import echo_rows, format_option
from rayplex.client import Client, Retention

_FOREVER = "forever"
_KINDS = {
    "jobs": "Finished jobs, with their logs.",
    "runs": "Finished runs, with their logs.",
    "events": "Events, and the node logs of deleted clusters.",
    "audit-log": "Lines of the audit log.",
    "packages": "Packages that nothing needs, from their last use.",
}


def days(text: str) -> int | str:
    if not (found := re.fullmatch(rf"(\d{{1,9}}) ?(?:d|days?)?|{_FOREVER}", text.strip().lower())):
        raise ValueError(f"{text!r} is neither a number of days, like 90, nor `{_FOREVER}`")
    return int(found[1]) if found[1] else _FOREVER


@click.group(cls=Group)
def retention() -> None:
    """For how long history, logs and packages are kept. Usage is kept for ever."""


@retention.command()
@format_option
@with_workspace
def get(client: Client, output_format: str) -> None:
    """Show the days for each kind, and how many are due for removal."""
    _show(client.get_retention(), output_format)


@retention.command("set")
@stack(*(click.option(f"--{kind}", type=Parsed(days), help=what) for kind, what in _KINDS.items()))
@yes_option
@with_workspace
def set_days(client: Client, yes: bool, **flags: int | str | None) -> None:
    """Give a number of days, or `forever`. What is older is removed at once, and cannot be brought back."""
    changes = {kind: given if isinstance(given, int) else None for kind, given in flags.items() if given is not None}
    if not changes:
        raise click.UsageError("Give at least one kind, as in --jobs 90; see --help.")
    planned = client.set_retention(dry_run=True, **changes)
    if due := [
        f"{each.due:,} of the {each.kind.replace('_', ' ')}" for each in planned if each.due and each.kind in changes
    ]:
        confirm(yes, f"This removes {', '.join(due)} for good.")
    _show(client.set_retention(dry_run=False, **changes), "table")


def _show(kinds: list[Retention], output_format: str) -> None:
    plain = output_format in ("json", "yaml")
    echo_rows(
        [{**asdict(each), "days": each.days or (None if plain else _FOREVER)} for each in kinds], output_format, ""
    )
