"""Any job as a command."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import fields
from typing import Any

from tokenwalk.engine.results.report import Aside, Resumable, Section
from tokenwalk.engine.runner.handle import Handle, Loaded
from tokenwalk.engine.runner.job import Job
from tokenwalk.models.errors import TokenwalkError, reason
from tokenwalk.models.files.source import DEFAULT
from tokenwalk.models.load import PRECISIONS, Choice
from tokenwalk.models.spec import spread
from tokenwalk.tui.commands.flags import Parser
from tokenwalk.tui.commands.options import choice_of, declare, model_flags, options_of
from tokenwalk.tui.commands.output import discard, print_section, progress, shell_word


def _takes_others(job: type[Job[Any]]) -> bool:
    """Whether the job runs on several models, so that `--model` repeats."""
    return any(each.name == "others" for each in fields(job))


def job_flags(parser: Parser, job: type[Job[Any]]) -> None:
    parser.set_defaults(job=job)
    declare(parser, job)
    model_flags(parser, repeats=_takes_others(job))


def run_job(options: Namespace) -> None:
    if _takes_others(options.job):
        shared = Choice(
            DEFAULT, options.precision or PRECISIONS[0], options.threads, True, options.served, options.tokenizer
        )
        handle, *others = (Handle(choice, progress) for choice in spread(shared, options.model or [DEFAULT]))
        job: Job[Any] = options_of(options, options.job, others=list(map(Loaded, others)))
    else:
        job, handle = options_of(options, options.job), Handle(choice_of(options), progress)
    with closing(job.printed(handle, as_json=options.json)) as sections:
        for section in _own_faults(sections):
            try:
                print_section(_with_command(section, options.arguments) if isinstance(section, Resumable) else section)
            except BrokenPipeError:
                if not job.is_gate:
                    raise
                discard(sys.stdout)


def _with_command(kept: Resumable, arguments: Sequence[str]) -> Aside:
    """The remark, with the command that goes on from its file."""
    words, given = ["tokenwalk", arguments[0], "--resume", kept.path], iter(arguments[1:])
    for word in given:
        if word == "--resume":
            next(given, None)
        elif not word.startswith("--resume="):
            words.append(word)
    if kept.has_written and "--force" not in words:
        words.insert(4, "--force")
    return Aside(f"{kept}. To go on: {' '.join(map(shell_word, words))}")


def _own_faults(sections: Iterator[Section]) -> Iterator[Section]:
    """A pipe that breaks inside a job is a failure. Only a broken stdout means that the reader has had enough."""
    try:
        yield from sections
    except BrokenPipeError as error:
        raise TokenwalkError(reason(error)) from None
