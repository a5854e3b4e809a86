"""The command line's grammar. docs/commands.md describes it."""

import argparse
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tokenwalk.engine import limits
from tokenwalk.engine.limits import Range
from tokenwalk.engine.sampling.sampler import PRESETS
from tokenwalk.engine.sampling.stages import BIAS, STAGES
from tokenwalk.models.errors import InputError
from tokenwalk.models.load import PRECISIONS

_COUNT = Range(0, whole=True)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # before Python 3.14, -1e-05 would pass for a flag

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")

    def number(self, flag: str, allowed: Range, help: str, default: float | None = None, name: str = "N") -> None:
        suffix = "" if default is None else f" (default {default})"
        self.add_argument(
            flag, type=lambda text: allowed.parse(text, flag), default=default, metavar=name, help=help + suffix
        )

    def switch(self, flag: str, help: str) -> None:
        self.add_argument(flag, action="store_true", help=help)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"tokenwalk {version('tokenwalk')}")
        parser.exit()


def _model(parser: _Parser) -> None:
    parser.add_argument("--model", metavar="NAME", help="gpt2 (default), distilgpt2, a Hub id, a folder or a URL")
    parser.add_argument("--precision", choices=PRECISIONS, help="int8 is faster, and slightly off")
    parser.number("--threads", limits.THREADS, "default: the cores that the process may use")


def _reading(parser: _Parser) -> None:
    parser.switch("--special", "read <|endoftext|> and its like as single tokens")
    parser.switch("--chat", "wrap the text as a user's turn in the model's chat template")
    parser.switch("--verbatim", "keep the line ends of a file or stdin as they are")


def _text(parser: _Parser) -> None:
    parser.add_argument("text", nargs="?", metavar="TEXT", help="the text, or - for stdin")
    parser.add_argument("--file", metavar="PATH", help="read the text from a file")
    parser.add_argument("--ids", metavar="ID,ID", help="token ids in place of a text")
    _reading(parser)


def _sampler(parser: _Parser) -> None:
    for stage in STAGES.values():
        if stage.name != BIAS:
            parser.number(f"--{stage.name}", stage.allowed, f"{stage.help}; {stage.off} is off", name="X")
    parser.add_argument(f"--{BIAS}", action="append", metavar="ID=VALUE", help=f"{STAGES[BIAS].help}; repeats")
    parser.number("--seed", limits.SEED, "default: chosen at random, and reported")
    parser.add_argument("--preset", choices=list(PRESETS), help="another sampler's order and penalty rules")
    parser.add_argument("--order", metavar="STAGE,STAGE", help="these stages take each other's places, in this order")


def build() -> _Parser:
    program = _Parser(prog="tokenwalk", description="A debugger for language model sampling. Alone, it opens the app.")
    program.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = program.add_subparsers(metavar="COMMAND", required=True, parser_class=_Parser)

    def command(name: str, run: str, help: str, *groups: Callable[[_Parser], None]) -> _Parser:
        parser = commands.add_parser(name, help=help, description=help)
        parser.set_defaults(run=run, grammar=parser)
        for add in groups:
            add(parser)
        if name != "explore":
            parser.switch("--json", "print JSON")
        return parser

    explore = command("explore", "launch:explore", "walk the tree of tokens in the app", _text, _model, _sampler)
    explore.add_argument("--tree", metavar="NAME", help="open the tree of this name, or start it")
    explore.switch("--resume", "open the newest tree")

    command("tokens", "commands.inspect:tokens", "split a text into tokens", _text, _model)
    upcoming = command(
        "next", "commands.inspect:next_token", "list the next token's candidates", _text, _model, _sampler
    )
    upcoming.number("--top", _COUNT, "how many to list; 0 for all", 10)

    score = command("score", "commands.score:score", "give each token's logprob, and the sum", _text, _model, _sampler)
    score.add_argument("--after", metavar="PROMPT", help="score the text as a continuation of this one")
    score.add_argument("--jsonl", metavar="FILE", help='score lines of {"text", "after"?}; - for stdin')

    complete = command("complete", "commands.complete:complete", "draw continuations", _text, _model, _sampler)
    complete.number("--max-tokens", limits.LENGTH, "the length of each", 16)
    complete.number("--n", limits.WALKS, "how many to print", 1)
    complete.number("--best-of", limits.WALKS, "draw this many, and print the most likely")
    complete.add_argument(
        "--rank-by", choices=("sum", "mean"), default="sum", help="the logprob that --best-of ranks by"
    )
    complete.number("--logprobs", Range(0, 1000, whole=True), "give logprobs, with the top K in each place", name="K")
    complete.switch("--echo", "put the prompt first")
    complete.add_argument("--stop", action="append", default=[], metavar="S", help="end a walk at this text; repeats")

    search = command("search", "commands.search:search", "find the most likely continuations", _text, _model)
    search.add_argument(
        "--max-tokens",
        required=True,
        metavar="L",
        type=lambda text: limits.SEARCH_LENGTH.parse(text, "--max-tokens"),
        help="their length",
    )
    search.number("--n", limits.WALKS, "how many to find", 5)
    search.number("--beams", limits.BEAMS, "beam search of this width, in place of exact search", name="B")
    search.number(
        "--budget", limits.BUDGET, "the most nodes that exact search explores", limits.DEFAULT_BUDGET, "NODES"
    )

    rank = command("rank", "commands.probe:rank", "rank phrases as continuations of a prompt", _text, _model)
    rank.add_argument("phrases", nargs="+", metavar="PHRASE", help="most need their leading space")

    diff = command(
        "diff", "commands.probe:diff", "compare what follows two texts, or under two models", _reading, _model
    )
    diff.add_argument("text_a", metavar="TEXT_A")
    diff.add_argument("text_b", metavar="TEXT_B")
    diff.add_argument("--model-b", metavar="NAME", help="the model for TEXT_B")
    diff.number("--top", _COUNT, "how many to list; 0 for all", 10)

    command("trees", "commands.trees:trees", "list the saved trees")
    export = command("export", "commands.trees:export", "write a saved tree out", _model)
    export.add_argument("name", metavar="NAME")
    export.add_argument("--format", choices=("json", "loom", "text", "html"), help="default: by PATH's ending, or json")
    export.add_argument("-o", "--output", metavar="PATH", help="default: stdout")
    export.switch("--force", "replace PATH if it exists")
    imported = command("import", "commands.trees:import_", "save a tree from our JSON or Loom's", _model)
    imported.add_argument("path", metavar="PATH")
    imported.add_argument("--tree", metavar="NAME", help="default: from its opening words")

    models = command("models", "commands.models:models", "list, fetch or remove cached models")
    models.add_argument("action", nargs="?", choices=("fetch", "remove"))
    models.add_argument("name", nargs="?", metavar="NAME")
    models.add_argument("--precision", choices=PRECISIONS, default="fp32", help="which export to fetch")
    return program


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    if not arguments or (arguments[0].startswith("--") and arguments[0] not in ("--help", "--version")):
        arguments = ["explore", *arguments]
    options, rest = build().parse_known_args(arguments)
    if rest:  # a mistake, or a flag between two positional arguments, as in `rank PROMPT --json PHRASE`
        options = options.grammar.parse_intermixed_args(arguments[1:])
    return options
