"""`complete`: drawn continuations, as streaming text or as OpenAI's completions response."""

import secrets
import time
from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import Any

from tokenwalk.engine.analysis import scoring
from tokenwalk.engine.analysis.scoring import Passage, Score
from tokenwalk.engine.analysis.walks import Walk, draw_walks, merit
from tokenwalk.engine.sampling.sampler import Sampler, random_seed
from tokenwalk.engine.sampling.trace import Text, check_sampler
from tokenwalk.engine.text.numbers import show
from tokenwalk.engine.text.tokens import decoder, offsets, token_text
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Ids, Vocabulary
from tokenwalk.tui.commands.options import predictor_of, prompt_of, sampler_of
from tokenwalk.tui.commands.output import print_json, print_line, print_table, progress, report, shown, write_text


def complete(options: Namespace) -> None:
    prompt, sampler = prompt_of(options), sampler_of(options, Sampler(seed=random_seed()))
    if options.best_of is not None and options.best_of < options.n:
        raise InputError(f"--best-of must be at least --n, which is {options.n}")
    for stop in options.stop:
        if not stop or any("\ud800" <= character <= "\udfff" for character in stop):
            raise InputError("--stop must be text of at least one character")
    predictor = predictor_of(options)
    check_sampler(sampler, predictor.model)
    vocabulary, top = predictor.vocabulary, options.logprobs or 0
    ids = prompt.context(vocabulary)
    pieces = prompt.pieces(vocabulary, ids)
    echo = b"".join(pieces) if options.echo else b""
    if options.seed is None and not options.json and sampler.value("temperature") != 0:
        report(f"seed {sampler.seed}")
    echoed: list[Score] = []
    if options.echo and options.logprobs is not None:
        echoed = list(scoring.score(predictor, [Passage(ids, 0, len(ids))], Sampler(), top=top))

    walks = [Walk(stream) for stream in range(options.best_of or options.n)]
    chosen = walks
    passes = draw_walks(predictor, Text(ids, len(ids)), sampler, walks, options.max_tokens, stops=options.stop, top=top)
    if options.json or options.best_of:
        drawn = 0
        for grown in passes:
            drawn += len(grown)
            progress("Drawing", drawn, len(walks) * options.max_tokens)
    if options.best_of:
        mean = options.rank_by == "mean"
        chosen = sorted(walks, key=lambda walk: -merit(walk.total, mean=mean))[: options.n]

    if not options.json:
        for index, walk in enumerate(chosen, 1):
            if len(chosen) > 1:
                print_line(f"--- {index} of {len(chosen)} ---")
            _stream(walk, echo, passes, options.stop)
            if options.logprobs is not None:
                _print_logprobs(vocabulary, ids[: len(echoed)] + tuple(walk.tokens), echoed + walk.scores)
        return
    choices = [
        {
            "index": index,
            "text": (echo + walk.data).decode(errors="replace"),
            "finish_reason": walk.finish,
            "logprobs": None if options.logprobs is None else _logprobs(vocabulary, ids, pieces, echoed, walk),
            "token_ids": walk.tokens,
            "logprob": walk.total.logprob,
        }
        for index, walk in enumerate(chosen)
    ]
    used = sum(len(walk.tokens) for walk in walks)
    result = {
        "id": f"cmpl-{secrets.token_hex(12)}",
        "object": "text_completion",
        "created": int(time.time()),
        "choices": choices,
        "usage": {"prompt_tokens": len(ids), "completion_tokens": used, "total_tokens": len(ids) + used},
        "seed": sampler.seed,
    }
    print_json(result, predictor.model)


def _stream(walk: Walk, echo: bytes, passes: Iterable[object], stops: Sequence[str]) -> None:
    """Print the walk as it grows, holding back half a character and whatever a stop string could still cut."""
    characters, written, growing = decoder(), 0, iter(passes)
    held = max((len(stop.encode()) - 1 for stop in stops), default=0)
    write_text(characters.decode(echo))
    while walk.finish is None:
        safe = max(written, len(walk.data) - held)
        write_text(characters.decode(walk.data[written:safe]))
        written = safe
        next(growing, None)
    write_text(characters.decode(walk.data[written:], final=True) + "\n")


def _logprobs(vocabulary: Vocabulary, ids: Ids, pieces: list[bytes], echoed: list[Score], walk: Walk) -> dict[str, Any]:
    skipped = len(ids) - len(echoed)
    tokens, scores = (*ids[skipped:], *walk.tokens), echoed + walk.scores
    return {
        "tokens": [token_text(vocabulary.pieces[token]) for token in tokens],
        "token_logprobs": [each.figures.logprob for each in scores],
        "top_logprobs": [
            {
                token_text(vocabulary.pieces[other]): logprob
                for other, logprob in (*each.alternatives, (token, each.figures.logprob))
                if logprob is not None
            }
            for token, each in zip(tokens, scores, strict=True)
        ],
        "text_offset": offsets(pieces + [vocabulary.pieces[token] for token in walk.tokens])[skipped:],
    }


def _print_logprobs(vocabulary: Vocabulary, tokens: Ids, scores: list[Score]) -> None:
    rows = (
        (
            shown(vocabulary.pieces[token]),
            show(each.figures.logprob, "logprob"),
            "  ".join(f"{shown(vocabulary.pieces[other])} {show(lp, 'logprob')}" for other, lp in each.alternatives),
        )
        for token, each in zip(tokens, scores, strict=True)
    )
    print_table(("token", ">logprob", "most likely"), rows, (each.figures.logprob for each in scores))
