"""Tables, JSON and YAML."""

import json
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Any

import click

from rayplex.cli.base import Decorator

Row = Mapping[str, Any]


def format_option_with(*more: str) -> Decorator:
    formats = click.Choice(["default", "table", "json", "yaml", *more], case_sensitive=False)
    return click.option("--format", "output_format", type=formats, default="default", help="How to print the result.")


format_option = format_option_with()


def local_time(at_ms: int | None) -> str | None:
    return None if at_ms is None else str(datetime.fromtimestamp(at_ms // 1000))


def echo_csv(rows: Sequence[Row], columns: Sequence[str]) -> None:
    import csv

    def as_text(value: object) -> object:
        """A spreadsheet would run a formula, and take a bare carriage return for the end of the row."""
        if not isinstance(value, str):
            return value
        return printable(f"'{value}" if value.lstrip().startswith(tuple("=+-@")) else value)

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([columns, *([as_text(row[name]) for name in columns] for row in rows)])


def echo_data(data: object, output_format: str) -> None:
    """As JSON if that is the format, and otherwise as YAML."""
    if output_format == "json":
        click.echo(json.dumps(data, indent=2))
        return
    import yaml

    click.echo(yaml.safe_dump(data, indent=4, explicit_start=True, sort_keys=False, allow_unicode=True), nl=False)


def echo_rows(rows: Sequence[Row], output_format: str, if_none: str, columns: Sequence[str] | None = None) -> None:
    """A table has only `columns`; JSON and YAML have everything."""
    if output_format in ("json", "yaml"):
        echo_data(rows, output_format)
    else:
        click.echo(table([{name: row[name] for name in columns or row} for row in rows]) if rows else if_none)


def table(rows: Sequence[Row], numbered: bool = False) -> str:
    """A mapping in a cell takes one line for each key."""
    cells = [[[name.upper()] for name in rows[0]], *([_lines(value) for value in row.values()] for row in rows)]
    if numbered:
        cells = [
            [[label], *row] for label, row in zip(["", *(f"{n:>2}" for n in range(len(rows)))], cells, strict=True)
        ]
    widths = [max(len(line) for cell in column for line in cell) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip()
        for row in cells
        for line in zip_longest(*row, fillvalue="")
    )


def printable(text: str) -> str:
    """A user's text must not move the cursor or break a row."""
    return text if text.isprintable() else repr(text)[1:-1]


def _lines(value: object) -> list[str]:
    if not isinstance(value, Mapping):
        return [printable("" if value is None else str(value))]
    lines = []
    for key, item in value.items():
        nested = _lines(item)
        lines += (
            [f"{key}:", *(f"  {line}" for line in nested)] if isinstance(item, Mapping) else [f"{key}: {nested[0]}"]
        )
    return lines or ["{}"]
