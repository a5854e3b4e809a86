"""The commands: one for each job, and those below. For these, `NAME_flags(parser)` stands beside `NAME(options)`."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import tokenwalk
from tokenwalk.engine.jobs import find_jobs
from tokenwalk.engine.runner.job import Job
from tokenwalk.tui.commands.flags import Parser
from tokenwalk.tui.commands.jobs import job_flags

COMMANDS = {
    "explore": ("launch:explore", "walk the tree of tokens in the app"),
    "learn": ("launch:learn", "take a ten-minute lesson on sampling, in the app"),
    "settings": ("commands.sampler:settings", "give the sampler's settings as another project takes them"),
    "trees": ("commands.trees:trees", "list the saved trees"),
    "export": ("commands.trees:export", "write a saved tree out"),
    "import": ("commands.trees:import_", "save a tree from a file, or list a log's responses"),
    "models": ("commands.models:models", "list, fetch or remove cached models"),
}


def _jobs(only: str | None) -> dict[str, type[Job[Any]]]:
    return {name: job for name, job in find_jobs(only).items() if job.is_command}


def _is_command(word: str) -> bool:
    return word in COMMANDS or bool(_jobs(word))


def build(only: str | None = None) -> tuple[Parser, dict[str, Parser]]:
    """The program's parser, and each command's. With `only`, no other command is imported."""
    program = Parser(prog="tokenwalk", description="A debugger for language model sampling. Alone, it opens the app.")
    program.add_argument("--version", action="version", version=f"tokenwalk {tokenwalk.__version__}")
    commands = program.add_subparsers(metavar="COMMAND", required=True, parser_class=Parser)
    for name, job in _jobs(only).items():
        summary = (job.__doc__ or name).partition("\n")[0].rstrip(".")
        parser = commands.add_parser(name, help=summary[0].lower() + summary[1:], description=summary)
        parser.set_defaults(run="commands.jobs:run_job")
        job_flags(parser, job)
        parser.switch("--json", "print JSON")
    for name, (place, help) in COMMANDS.items():
        if only in (None, name):
            parser, (path, function) = commands.add_parser(name, help=help, description=help), place.split(":")
            parser.set_defaults(run=place)
            getattr(import_module(f"tokenwalk.tui.{path}"), f"{function.rstrip('_')}_flags")(parser)
            if path != "launch":
                parser.switch("--json", "print JSON")
    return program, commands.choices


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    first, *rest = _command_first(arguments)
    if not _is_command(first):
        return build()[0].parse_args(arguments)  # for help, the version, or the error that lists the commands
    parser = build(first)[1][first]
    options, unknown = parser.parse_known_args(rest)
    # What is left over is a mistake, or a flag between two arguments, as in `rank PROMPT --json PHRASE`.
    return parser.parse_intermixed_args(rest) if unknown else options


def _command_first(arguments: Sequence[str]) -> Sequence[str]:
    """Put in front a command that follows some flags. Without one, flags or several words are for `explore`."""
    first = arguments[0] if arguments else "--"
    if first.startswith("--") and first not in ("--help", "--version"):
        switches, at = {"--json", *build("explore")[1]["explore"].switches}, 0
        while at < len(arguments) and arguments[at].startswith("--") and arguments[at] != "--":
            at += 1 if arguments[at] in switches or "=" in arguments[at] else 2
        if at < len(arguments) and _is_command(arguments[at]):
            return [arguments[at], *arguments[:at], *arguments[at + 1 :]]
        return ["explore", *arguments]
    is_text = len(first.split()) > 1 and not first.startswith("-")  # one word is more likely a mistyped command
    return ["explore", *arguments] if is_text else arguments
