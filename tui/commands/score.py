"""`score`: how likely a text is, or each text of a JSON Lines file."""

import json
from argparse import Namespace
from itertools import islice

from tokenwalk.engine.analysis import scoring
from tokenwalk.engine.analysis.scoring import Passage
from tokenwalk.engine.prompt import Prompt
from tokenwalk.engine.text.files import LONGEST_TEXT, MB, unix_lines
from tokenwalk.engine.text.numbers import counted, magnitude, show
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Vocabulary
from tokenwalk.options import manner_of
from tokenwalk.result import figure
from tokenwalk.score import faults_of, passage_of, result_of
from tokenwalk.tui.commands.flags import Parser
from tokenwalk.tui.commands.options import (
    handle_of,
    has_other_text,
    manner_keywords,
    model_flags,
    model_of,
    read_source,
    text_flags,
    text_keywords,
)
from tokenwalk.tui.commands.output import count, print_json, print_line, print_table, progress, report, shown
from tokenwalk.tui.commands.sampler import sampler_flags, sampler_keywords, sampler_of

_LARGEST_FILE = 100 * MB
_LINES_AT_ONCE = 64


def score_flags(parser: Parser) -> None:
    text_flags(parser)
    model_flags(parser)
    sampler_flags(parser)
    parser.add_argument("--after", metavar="PROMPT", help="score the text as a continuation of this one")
    parser.add_argument("--jsonl", metavar="FILE", help='score lines of {"text", "after"?}; - for stdin')


def score(options: Namespace) -> None:
    if options.jsonl is not None:
        _score_lines(options)
        return
    result = model_of(options).score(after=options.after, **text_keywords(options), **sampler_keywords(options))
    if options.json:
        print_json(result.to_dict())
        return
    rows = (
        (each.id, shown(each.bytes), "", "", "", "")
        if each.first
        else (
            each.id,
            shown(each.bytes),
            show(figure(each), "percent"),
            show(figure(each), "logprob"),
            count(each.rank),
            each.removed_by or "",
        )
        for each in result.tokens
    )
    print_table((">id", "token", ">model", ">logprob", ">rank", "removed by"), rows, map(figure, result.tokens))
    whole = result.total
    perplexity = "?" if whole.mean is None else magnitude(-whole.mean)
    print_line(
        f"logprob {show(whole.logprob, 'logprob')} over {counted(whole.tokens, 'token')}; perplexity {perplexity}"
    )


def _score_lines(options: Namespace) -> None:
    if has_other_text(options) or (options.text, options.after) != (None, None):
        raise InputError(
            "--jsonl takes its texts from the file, so it goes without TEXT, --file, --ids, --messages and --after"
        )
    sampler, manner = sampler_of(options), manner_of(manner_keywords(options))
    lines = unix_lines(read_source(options.jsonl, _LARGEST_FILE)).split("\n")
    numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    bad, first_fault, warned = 0, "", set[str]()
    with handle_of(options).running(sampler) as predictor:
        for first in range(0, len(numbered), _LINES_AT_ONCE):
            jobs = [_job(predictor.vocabulary, manner, *line) for line in numbered[first : first + _LINES_AT_ONCE]]
            scores = scoring.score(predictor, [job[1] for job in jobs if not isinstance(job, str)], sampler)
            for index, job in enumerate(jobs, first):
                if isinstance(job, str):
                    bad, first_fault = bad + 1, first_fault or job
                    print_json({"error": job})
                else:
                    prompt, passage = job
                    for fault in faults_of(predictor.vocabulary, prompt, passage):
                        if (kind := fault.rpartition('"')[2]) not in warned:
                            warned.add(kind)
                            report(f"line {numbered[index][0]}: {fault} (said once for the file)")
                    own = islice(scores, len(passage.ids) - passage.first)
                    print_json(result_of(predictor, prompt, passage, own).to_dict())
                progress("Scoring", index + 1, len(numbered))
    if bad:
        raise InputError(f"{bad:,} of {len(numbered):,} lines could not be scored; {first_fault}")


def _job(vocabulary: Vocabulary, manner: Prompt, number: int, line: str) -> tuple[Prompt, Passage] | str:
    """What to score for the line, or what is wrong with it."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        return f"line {number} is not JSON: {getattr(error, 'msg', 'it is too large or too deep')}"
    if not isinstance(record, dict) or not isinstance(record.get("text"), str):
        return f'line {number} must be an object with a string as its "text"'
    if not isinstance(after := record.get("after"), str | None):
        return f'line {number} must have a string as its "after"'
    if len(record["text"]) + len(after or "") > LONGEST_TEXT:
        return f"line {number} is over the limit of {LONGEST_TEXT // MB} MB"
    prompt = manner.of(record["text"])
    try:
        return prompt, passage_of(vocabulary, prompt, None if after is None else manner.of(after))
    except InputError as error:
        return f"line {number}: {error}"
