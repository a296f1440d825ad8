"""`python -m tests.support.cli_reference` writes docs/cli.md from the commands themselves."""

import inspect
import re
from pathlib import Path

import click

from rayplex.cli.base import with_client
from rayplex.cli.main import cli

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
OPENING = """\
# Command line

<!-- Do not edit: `python -m tests.support.cli_reference` writes this from the commands. -->

Every command takes `--help`. One that fails prints the cause and exits with 1, or with 2 if it was typed wrongly.
[`rayplex completion`](#rayplex-completion) sets up bash, zsh or fish."""
SHARED = {each.help: each for each in click.command()(with_client(lambda: None)).params}
"""By their help, since some commands give one of these names another meaning."""


def contexts(context):
    """Of a command and all below it."""
    yield context
    if isinstance(context.command, click.Group):
        for name in context.command.list_commands(context):
            yield from contexts(click.Context(context.command.get_command(context, name), context, name))


def as_text(text):
    """Outside code, Markdown would take `<` for a tag and `*` for emphasis."""
    parts = " ".join(text.split()).split("`")
    return "`".join(part if index % 2 else re.sub(r"([<*])", r"\\\1", part) for index, part in enumerate(parts))


def table(options, context):
    rows = [
        (f"`{flags}`", as_text(about))
        for flags, about in filter(None, (each.get_help_record(context) for each in options))
    ]
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| Option | Meaning |", "|---|---|", *lines]) if rows else ""


def section(context):
    command = context.command
    yield f"{'##' if context.parent.parent is None else '###'} {context.command_path}"
    if arguments := [each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)]:
        yield f"`{context.command_path} {' '.join(arguments)}`"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        yield f"```{paragraph[1:]}\n```" if paragraph.startswith("\b") else as_text(paragraph)
    options = [each for each in command.params if isinstance(each, click.Option)]
    shared = [each for each in options if each.help in SHARED]
    yield table([each for each in options if each not in shared], context)
    if missing := [each.opts[0] for each in SHARED.values() if each.opts not in [other.opts for other in shared]]:
        if len(missing) < len(shared):
            yield f"It takes the shared options but `{'` and `'.join(missing)}`."
        elif shared:
            yield f"Of the shared options it takes `{'` and `'.join(each.opts[0] for each in shared)}`."
    else:
        yield "It takes the shared options."


def reference():
    root, *commands = contexts(click.Context(cli, info_name="rayplex"))
    index = " · ".join(f"[{each.info_name}](#rayplex-{each.info_name})" for each in commands if each.parent is root)
    parts = [OPENING, index, "## Shared options", table(SHARED.values(), root)]
    return "\n\n".join(filter(None, [*parts, *(part for each in commands for part in section(each))])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
