"""Flags for a model, and for any set of declared options."""

import sys
from argparse import Namespace
from dataclasses import fields
from functools import cache, partial
from typing import Any, TypeVar

from tokenwalk.engine import limits
from tokenwalk.engine.inputs.files import Piped, Source, read_stream
from tokenwalk.engine.inputs.records import LARGEST_FILE
from tokenwalk.engine.inputs.sources import read_prompt
from tokenwalk.engine.options.sampler import ConstraintOptions, SamplerOptions
from tokenwalk.engine.runner.handle import choose, warn
from tokenwalk.engine.runner.keywords import Flag, Options
from tokenwalk.engine.sampling.grammar import CONSTRAINTS
from tokenwalk.models.errors import InputError, flag
from tokenwalk.models.files.source import DEFAULT
from tokenwalk.models.load import PRECISIONS, Choice
from tokenwalk.tui.commands.flags import Parser
from tokenwalk.tui.commands.sampler import sampler_flags, sampler_keywords, stage_flags

MODELS = "gpt2 (default), distilgpt2, toy, a Hub id, a folder, a .gguf file, ollama:NAME, a .toml table or a URL"
O = TypeVar("O", bound=Options)  # noqa: E741


def model_flags(parser: Parser, *, repeats: bool = False) -> None:
    action, help = ("append", MODELS + "; repeats") if repeats else ("store", MODELS)
    parser.add_argument("--model", action=action, metavar="NAME", help=help)
    parser.add_argument("--precision", choices=PRECISIONS, help="int8 is faster, and slightly off")
    threads_flag(parser)
    parser.add_argument("--served", metavar="NAME", help="which of a server's models")
    parser.add_argument("--tokenizer", metavar="NAME", help="the model whose vocabulary a server's has")


def threads_flag(parser: Parser) -> None:
    parse = partial(limits.THREADS.parse, name="--threads")
    parser.add_argument("--threads", type=parse, metavar="N", help="default: the cores that the process may use")


def choice_of(options: Namespace) -> Choice:
    name = DEFAULT if options.model is None else options.model
    return choose(name, options.precision, options.threads, options.served, options.tokenizer)


def declare(parser: Parser, kind: type[Options]) -> None:
    """Give the parser an argument or a flag for each option, the job's own first."""
    is_argument, own = {each.name: not each.kw_only for each in fields(kind)}, vars(kind).get("__annotations__", {})
    for name, declared in sorted(kind.flags().items(), key=lambda item: item[0] not in own):
        if is_argument[name]:
            count = "*" if declared.repeats else "?"
            parser.add_argument(name, nargs=count, metavar=declared.placeholder, help=declared.help)
        elif declared.is_switch:
            parser.switch(flag(name), declared.help)
        else:
            _declare_flag(parser, name, declared)
    if issubclass(kind, SamplerOptions):
        sampler_flags(parser)
    elif issubclass(kind, ConstraintOptions):
        stage_flags(parser, CONSTRAINTS)


def _declare_flag(parser: Parser, name: str, declared: Flag) -> None:
    usual = "; repeats" if declared.repeats else "" if declared.default is None else f" (default {declared.default})"
    parser.add_argument(
        *(["-o"] if name == "output" else []),
        flag(name),
        action="append" if declared.repeats else "store",
        type=partial(declared.parse, name=flag(name)),
        metavar="|".join(declared.allowed) if isinstance(declared.allowed, tuple) else declared.placeholder,
        help=declared.help.replace("%", "%%") + usual,
    )


def options_of(parsed: Namespace, kind: type[O], **others: Any) -> O:
    """The options that the flags give. "-" is stdin, which is read once."""
    source, keywords = cache(source_of), sampler_keywords(parsed) | others
    for name, declared in kind.flags().items():
        value = getattr(parsed, name)
        if declared.kind == "prompt" and value == "-":
            value = read_prompt(source(value), warn, parsed.encoding, verbatim=parsed.verbatim, special=parsed.special)
        elif declared.kind == "file" and value is not None:
            value = list(map(source, value)) if declared.repeats else source(value)
        keywords[name] = value
    return kind.of(**keywords)


def source_of(name: str) -> Source:
    if name != "-":
        return name
    if sys.stdin is None:
        raise InputError("stdin is closed")
    return Piped(read_stream(sys.stdin.buffer, "stdin", LARGEST_FILE))
