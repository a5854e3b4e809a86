"""`score`: how likely a text is, or each text of a JSON Lines file."""

import json
from argparse import Namespace
from dataclasses import replace
from itertools import islice
from typing import Any

from tokenwalk.engine.analysis import scoring
from tokenwalk.engine.analysis.scoring import Passage, Score, Total
from tokenwalk.engine.predictor import Predictor
from tokenwalk.engine.prompt import Prompt
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import check_sampler
from tokenwalk.engine.text.files import LONGEST_TEXT, MB, unix_lines
from tokenwalk.engine.text.numbers import magnitude, show
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Vocabulary
from tokenwalk.tui.commands.options import predictor_of, prompt_of, read_source, sampler_of
from tokenwalk.tui.commands.output import count, print_json, print_line, print_table, progress, shown, token_json

_LARGEST_FILE = 100 * MB
_LINES_AT_ONCE = 64


def score(options: Namespace) -> int:
    sampler = sampler_of(options)
    if options.jsonl is not None:
        return _score_lines(options, sampler)
    prompt = prompt_of(options)
    predictor = predictor_of(options)
    check_sampler(sampler, predictor.model)
    vocabulary = predictor.vocabulary
    passage = _passage(vocabulary, prompt, options.after)
    ids, scores = passage.ids[passage.first :], []
    for each in scoring.score(predictor, [passage], sampler):
        scores.append(each)
        progress("Scoring", len(scores), len(ids))
    if options.json:
        print_json(_result(vocabulary, prompt, passage, scores), predictor.model)
        return 0
    rows = (
        (token, shown(vocabulary.pieces[token]), "", "", "", "")
        if each is scoring.FIRST_TOKEN
        else (
            token,
            shown(vocabulary.pieces[token]),
            show(each.figures.logprob, "percent"),
            show(each.figures.logprob, "logprob"),
            count(each.figures.rank),
            each.removed_by or "",
        )
        for token, each in zip(ids, scores, strict=True)
    )
    heads = (">id", "token", ">model", ">logprob", ">rank", "removed by")
    print_table(heads, rows, (each.figures.logprob for each in scores))
    whole = _total(scores)
    perplexity = "?" if whole.mean is None else magnitude(-whole.mean)
    print_line(f"logprob {show(whole.logprob, 'logprob')} over {whole.tokens:,} tokens; perplexity {perplexity}")
    return 0


def _passage(vocabulary: Vocabulary, prompt: Prompt, after: str | None) -> Passage:
    if after is None:
        return Passage(prompt.tokens(vocabulary), 0, 0)
    before = replace(prompt, text=after, ids=None).context(vocabulary)
    return Passage(before + prompt.tokens(vocabulary, continuing=True), len(before), len(before))


def _total(scores: list[Score]) -> Total:
    return scoring.total(each.figures.logprob for each in scores if each is not scoring.FIRST_TOKEN)


def _result(vocabulary: Vocabulary, prompt: Prompt, passage: Passage, scores: list[Score]) -> dict[str, Any]:
    ids, whole = passage.ids[passage.first :], _total(scores)
    tokens = [
        token_json(vocabulary, token)
        | {"offset": offset, "logprob": each.figures.logprob, "rank": each.figures.rank, "removed_by": each.removed_by}
        for token, offset, each in zip(ids, prompt.offsets(vocabulary, ids), scores, strict=True)
    ]
    return {"logprob": whole.logprob, "perplexity": whole.perplexity, "tokens": tokens}


def _score_lines(options: Namespace, sampler: Sampler) -> int:
    if any(value is not None for value in (options.text, options.file, options.ids, options.after)):
        raise InputError("--jsonl takes its texts from the file, so it goes without TEXT, --file, --ids and --after")
    lines = unix_lines(read_source(options.jsonl, _LARGEST_FILE)).split("\n")
    numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    predictor = predictor_of(options)
    check_sampler(sampler, predictor.model)
    bad, first_fault = 0, ""
    for first in range(0, len(numbered), _LINES_AT_ONCE):
        jobs = [_job(predictor, options, *line) for line in numbered[first : first + _LINES_AT_ONCE]]
        scores = scoring.score(predictor, [job[1] for job in jobs if not isinstance(job, str)], sampler)
        for done, job in enumerate(jobs, first + 1):
            if isinstance(job, str):
                bad, first_fault = bad + 1, first_fault or job
                print_json({"error": job})
            else:
                prompt, passage = job
                own = list(islice(scores, len(passage.ids) - passage.first))
                print_json(_result(predictor.vocabulary, prompt, passage, own), predictor.model)
            progress("Scoring", done, len(numbered))
    if bad:
        raise InputError(f"{bad:,} of {len(numbered):,} lines could not be scored; {first_fault}")
    return 0


def _job(predictor: Predictor, options: Namespace, number: int, line: str) -> tuple[Prompt, Passage] | str:
    """What to score for the line, or what is wrong with it."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        return f"line {number} is not JSON: {getattr(error, 'msg', 'it is too large or too deep')}"
    if not isinstance(record, dict) or not isinstance(record.get("text"), str):
        return f'line {number} must be an object with a string as its "text"'
    if not isinstance(record.get("after"), str | None):
        return f'line {number} must have a string as its "after"'
    if len(record["text"]) + len(record.get("after") or "") > LONGEST_TEXT:
        return f"line {number} is over the limit of {LONGEST_TEXT // MB} MB"
    prompt = Prompt(record["text"], special=options.special, chat=options.chat)
    try:
        return prompt, _passage(predictor.vocabulary, prompt, record.get("after"))
    except InputError as error:
        return f"line {number}: {error}"
