"""What all commands share: one-line errors, and the options that choose a cluster."""

import functools
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click

from rayplex.client import Client, RayplexError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class Failure(click.ClickException):
    """Shown as it is, with no "Error:" before it."""

    def show(self, file: IO[Any] | None = None) -> None:
        click.echo(self.message, file, err=True)


class _BadUsage(click.ClickException):
    exit_code = 2


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        raise _BadUsage(" ".join(error.format_message().split())) from error
    except BrokenPipeError:
        raise
    except (RayplexError, OSError) as error:
        raise click.ClickException(str(error)) from error


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _one_line_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors():
            return super().invoke(ctx)


class Group(click.Group):
    command_class = Command


class JsonObject(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    name = "json"

    def __init__(self, example: str) -> None:
        self._example = example

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dict[str, Any]:
        try:
            parsed = json.loads(value.lstrip("\ufeff"), object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            self.fail(f"not valid JSON ({error}). Write it like '{self._example}'.", param, ctx)
        if not isinstance(parsed, dict):
            self.fail(f"not a JSON object. Write it like '{self._example}'.", param, ctx)
        return parsed


class Parsed(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """Read by a function that raises `ValueError`."""

    def __init__(self, parse: Callable[[str], object]) -> None:
        self._parse = parse
        self.name = parse.__name__

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key!r} is given twice")
        found[key] = value
    return found


REPLICA_SETS = JsonObject('{"a": 2, "b": 1}')


def stack(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), function)


FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
key_option = click.option("--idempotency-key", help="Repeating the command with the same key makes nothing new.")
_workspace_option = click.option("--workspace", help="The workspace. Default: default.")
_cluster_option = click.option("--cluster", help="The cluster. Default: default.")
cluster_options = stack(_workspace_option, _cluster_option)


def confirm(yes: bool, question: str) -> None:
    if not yes and not sys.stdin.isatty():
        raise click.ClickException(f"{question} Add --yes to go ahead.")
    if not yes:
        click.confirm(question, abort=True, err=True)


def with_workspace(command: Callable[..., Any], *more: Decorator) -> Callable[..., Any]:
    """Add the options that choose a server and a workspace, and pass the command a `Client` for them."""

    @stack(
        click.option(
            "--address", help="The cluster endpoint or server. Default: RAY_ADDRESS, or this machine's server."
        ),
        _workspace_option,
        *more,
        click.option(
            "--timeout",
            type=click.FloatRange(0, 86400, min_open=True),
            default=30,
            help="Seconds to wait for the server. Default: 30.",
        ),
        click.option("--headers", type=JsonObject('{"Name": "value"}'), help="More HTTP headers, as JSON."),
        click.option("--verify", default="true", help="Check the TLS certificate: true, false or a CA file."),
    )
    @functools.wraps(command)
    def run(address: str | None, timeout: float, headers: dict[str, str] | None, verify: str, **options: Any) -> Any:
        check: bool | str = {"true": True, "false": False}.get(verify.lower(), verify)
        # The `cluster` and `workspace` commands name theirs as an argument.
        names = {kind: options.pop(f"{kind}_name", options.pop(kind, None)) for kind in ("workspace", "cluster")}
        if "" in names.values():
            raise click.UsageError("The name is empty.")
        return command(Client(address, **names, timeout=timeout, headers=headers, verify=check), **options)

    return run


def with_client(command: Callable[..., Any]) -> Callable[..., Any]:
    """The same, and a cluster in that workspace."""
    return with_workspace(command, _cluster_option)
