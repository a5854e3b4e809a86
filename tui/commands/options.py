"""From parsed options to a text, a model and a sampler."""

import re
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from tokenwalk.engine.predictor import Predictor
from tokenwalk.engine.prompt import Prompt
from tokenwalk.engine.sampling.sampler import TOKEN_ID, Sampler
from tokenwalk.engine.sampling.stages import BIAS, STAGES
from tokenwalk.engine.text.files import LONGEST_TEXT, as_prompt, decode, read_file, read_stream
from tokenwalk.models.errors import InputError
from tokenwalk.models.files.source import DEFAULT
from tokenwalk.models.load import Choice, check_precision, load_model
from tokenwalk.tui.commands.output import progress, report


def read_source(name: str, limit: int = LONGEST_TEXT) -> str:
    """The text of a file, or of stdin for "-"."""
    if name != "-":
        data = read_file(Path(name), limit)
    elif sys.stdin is None:
        raise InputError("stdin is closed")
    else:
        name, data = "stdin", read_stream(sys.stdin.buffer, "stdin", limit)
    if not data:  # what a failed step leaves, and an empty prompt would still give figures
        report(f"{name} is empty")
    return decode(data, name, report)


def text_prompt(options: Namespace, text: str, *, is_path: bool = False) -> Prompt:
    if is_path or text == "-":
        text = read_source(text)
        text = text if options.verbatim else as_prompt(text)
    return Prompt(text, special=options.special, chat=options.chat)


def optional_prompt(options: Namespace) -> Prompt | None:
    if sum(value is not None for value in (options.text, options.file, options.ids)) > 1:
        raise InputError("give only one of TEXT, --file and --ids")
    if options.ids is not None:
        if options.chat:
            raise InputError("--chat wraps a text, and cannot be used with --ids")
        words = [word for word in re.split(r"[\s,]+", options.ids.strip("[] \n")) if word]
        if wrong := [word for word in words if not re.fullmatch(r"-?[0-9]{1,12}", word)]:
            raise InputError(f"--ids must be whole numbers with commas between them, not {wrong[0]!r:.40}")
        return Prompt(ids=tuple(map(int, words)))
    if options.file is not None:
        return text_prompt(options, options.file, is_path=True)
    return None if options.text is None else text_prompt(options, options.text)


def prompt_of(options: Namespace) -> Prompt:
    prompt = optional_prompt(options)
    if prompt is None:
        raise InputError("give a TEXT, - for stdin, --file PATH or --ids ID,ID")
    return prompt


def choice_of(options: Namespace, name: str | None = None) -> Choice:
    name = next(given for given in (name, options.model, DEFAULT) if given is not None)
    check_precision(name, options.precision)
    return Choice(name, options.precision or "fp32", options.threads)


def predictor_of(options: Namespace, name: str | None = None) -> Predictor:
    return Predictor(load_model(choice_of(options, name), progress))


def sampler_of(options: Namespace, base: Sampler | None = None) -> Sampler:
    """`base`, changed by the flags that were given."""
    sampler = base or Sampler()
    try:
        sampler = sampler.with_preset(options.preset) if options.preset else sampler
        if options.order is not None:
            sampler = sampler.with_order([name.strip() for name in options.order.split(",")])
    except InputError as error:
        raise InputError(f"--{error}") from None
    for name in STAGES:
        if name != BIAS and (value := getattr(options, name.replace("-", "_"))) is not None:
            sampler = sampler.with_value(name, value)
    for pair in options.logit_bias or []:
        token, equals, bias = pair.partition("=")
        if not equals:
            raise InputError(f"--{BIAS} takes ID=VALUE, such as 640=-5, not {pair!r:.40}")
        id = int(TOKEN_ID.parse(token, f"the id in --{BIAS}"))
        sampler = sampler.with_bias(id, STAGES[BIAS].allowed.parse(bias, f"the value in --{BIAS}"))
    return sampler if options.seed is None else replace(sampler, seed=options.seed)
