"""`rayplex completion`."""

import click
from click.shell_completion import get_completion_class

from rayplex.cli.base import Command


@click.command(cls=Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script with which a shell completes commands, options and their choices.

    \b
    bash, in ~/.bashrc:                   eval "$(rayplex completion bash)"
    zsh, in ~/.zshrc after compinit:      eval "$(rayplex completion zsh)"
    fish, in ~/.config/fish/config.fish:  rayplex completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(context.find_root().command, {}, "rayplex", "_RAYPLEX_COMPLETE").source())
