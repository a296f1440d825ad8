"""The `rayplex` command."""

from importlib import import_module

import click

from rayplex import __version__
from rayplex.cli.base import Group

_MODULES = {
    **dict.fromkeys(("up", "down", "status", "env"), "local"),
    **{
        name: name
        for name in ("vcluster", "job", "node", "console", "usage", "cluster", "task", "service", "workspace")
    },
    **dict.fromkeys(("user", "token", "secret"), "people"),
    "audit": "workspace",
    **dict.fromkeys(("backup", "restore"), "backup"),
    **{name: name for name in ("retention", "doctor")},
    "completion": "completion",
    **dict.fromkeys(("server", "agent"), "foreground"),
}


class _Commands(Group):
    """Loads only the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"rayplex.cli.{_MODULES[cmd_name]}"), cmd_name) if cmd_name in _MODULES else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="rayplex")
def cli() -> None:
    """Share one Ray cluster between many teams. Start with `rayplex up`."""
