"""The commands. Each is a function `NAME(options)`, and beside it `NAME_flags(parser)` declares its flags."""

import argparse
from collections.abc import Collection, Sequence
from importlib import import_module
from typing import Any

from tokenwalk.tui.commands.flags import Parser

COMMANDS = {
    "explore": ("launch:explore", "walk the tree of tokens in the app"),
    "learn": ("launch:learn", "take a ten-minute lesson on sampling, in the app"),
    "tokens": ("commands.step:tokens", "split a text into tokens"),
    "next": ("commands.step:next_token", "list the next token's candidates"),
    "score": ("commands.score:score", "give each token's logprob, and the sum"),
    "surprisal": ("commands.surprisal:surprisal", "score a table of texts, word by word"),
    "complete": ("commands.complete:complete", "draw continuations"),
    "search": ("commands.search:search", "find the most likely continuations"),
    "rank": ("commands.probe:rank", "rank phrases as continuations of a prompt"),
    "diff": ("commands.probe:diff", "compare what follows two texts, or under two models"),
    "odds": ("commands.debugging:odds", "count how often walks pass a check, under one sampler or several"),
    "blame": ("commands.debugging:blame", "find the token at which a reply came to pass or fail a check"),
    "settings": ("commands.sampler:settings", "give the sampler's settings as another project takes them"),
    "trees": ("commands.trees:trees", "list the saved trees"),
    "export": ("commands.trees:export", "write a saved tree out"),
    "import": ("commands.trees:import_", "save a tree from a file"),
    "models": ("commands.models:models", "list, fetch or remove cached models"),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"tokenwalk {version('tokenwalk')}")
        parser.exit()


def build(wanted: Collection[str] = COMMANDS) -> Parser:
    """Only the `wanted` commands are imported and given their flags."""
    program = Parser(prog="tokenwalk", description="A debugger for language model sampling. Alone, it opens the app.")
    program.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = program.add_subparsers(metavar="COMMAND", required=True, parser_class=Parser)
    for name, (place, help) in COMMANDS.items():
        parser = commands.add_parser(name, help=help, description=help)
        if name in wanted:
            path, function = place.split(":")
            module = import_module(f"tokenwalk.tui.{path}")
            parser.set_defaults(run=place, grammar=parser)
            getattr(module, f"{function.rstrip('_')}_flags")(parser)
            if path != "launch":
                parser.switch("--json", "print JSON")
    return program


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    first = arguments[0] if arguments else "--"
    is_text = len(first.split()) > 1 and not first.startswith("-")  # one word is more likely a mistyped command
    if is_text or (first.startswith("--") and first not in ("--help", "--version")):
        arguments = ["explore", *arguments]
    options, rest = build(arguments[:1]).parse_known_args(arguments)
    if rest:  # a mistake, or a flag between two positional arguments, as in `rank PROMPT --json PHRASE`
        options = options.grammar.parse_intermixed_args(arguments[1:])
    return options
