"""Checks text against the real command line, without running anything."""

import itertools
import re
import shlex

import click

from rayplex.cli.main import cli
from tests.support.cli_reference import contexts

ROOT_CONTEXT, *CONTEXTS = contexts(click.Context(cli, info_name="rayplex", **cli.context_settings))
ANYTHING = "…"
_PLACEHOLDER = re.compile(rf"[A-Z_]+|{ANYTHING}")


def check_script(script):
    """Each `rayplex` command in a shell script must be whole."""
    for words in _simple_commands(script):
        if arguments := _arguments_of_rayplex(words):
            _parse(arguments, whole=True)


def check_mention(span):
    """In a sentence a command may be cut short or be a synopsis, and may lack its first words."""
    if not re.match(r"(eval|kubectl|rayplex|ray vcluster) ", span):
        first = span.split(" ")[0]
        named = [each for each in CONTEXTS if each.info_name == first]
        if " " in span and any(each.parent is ROOT_CONTEXT for each in named):
            check_mention(f"rayplex {span}")
        elif named or first.startswith("--"):
            known = {
                flag for each in named or CONTEXTS for option in each.command.get_params(each) for flag in option.opts
            }
            if unknown := set(re.findall(r"(?<!\S)--[a-z][\w-]*", span)) - known:
                raise click.NoSuchOption(unknown.pop())
        return
    for words in _simple_commands(re.sub(r"[][]| \|(?= --)", " ", span)):
        if arguments := _arguments_of_rayplex(words):
            _parse([*arguments, ANYTHING], whole=False)


def _simple_commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", line)
        for text in (line, *re.findall(r"\$\((.*?)\)", line)):
            lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
            lexer.whitespace_split, lexer.commenters = True, ""
            runs = itertools.groupby(lexer, lambda word: bool(re.fullmatch(r"[();<>|&]+", word)))
            yield from (list(words) for is_operator, words in runs if not is_operator)


def _arguments_of_rayplex(words):
    words = list(itertools.dropwhile(re.compile(r"\w+=").match, words))
    if words[:1] == ["kubectl"] and "--" in words:
        words = words[words.index("--") + 1 :]
    return words[1:] if words[:1] == ["rayplex"] or words[:2] == ["ray", "vcluster"] else None


def _parse(arguments, whole):
    context = ROOT_CONTEXT
    while isinstance(context.command, click.Group) and arguments and not arguments[0].startswith(("-", ANYTHING)):
        name, *arguments = arguments
        if (command := context.command.get_command(context, name)) is None:
            raise click.UsageError(f"{context.command_path} has no command {name}")
        context = click.Context(command, context, name, **command.context_settings)
    values, extra, _ = context.command.make_parser(context).parse_args(arguments)
    if extra := [each for each in extra if each != ANYTHING]:
        raise click.UsageError(f"{context.command_path} does not take {extra[0]}")
    for parameter in context.command.params:
        value = values.get(parameter.name)
        given = [each for each in (value if isinstance(value, list | tuple) else [value]) if isinstance(each, str)]
        if whole and parameter.required and not given:
            raise click.MissingParameter(ctx=context, param=parameter)
        if not (isinstance(parameter.type, click.Path) or parameter.metavar == "FILE"):
            for each in itertools.filterfalse(_PLACEHOLDER.fullmatch, given):
                parameter.type.convert(each, parameter, context)
