"""`tokens` and `next`: one text, one look."""

import math
from argparse import Namespace

from tokenwalk.engine.sampling.candidates import Candidates
from tokenwalk.engine.sampling.trace import Text, Trace, check_sampler
from tokenwalk.engine.text.numbers import show, show_share
from tokenwalk.models.load import load_vocabulary
from tokenwalk.tui.commands.options import choice_of, predictor_of, prompt_of, sampler_of
from tokenwalk.tui.commands.output import count, print_json, print_line, print_table, progress, shown, token_json


def tokens(options: Namespace) -> None:
    prompt = prompt_of(options)
    vocabulary = load_vocabulary(choice_of(options), progress)
    ids = prompt.tokens(vocabulary)
    places = list(zip(ids, prompt.offsets(vocabulary, ids), strict=True))
    if options.json:
        print_json({"tokens": [token_json(vocabulary, token) | {"offset": offset} for token, offset in places]})
        return
    pieces = vocabulary.pieces
    rows = ((offset, token, shown(pieces[token]), pieces[token].hex(" ")) for token, offset in places)
    print_table((">offset", ">id", "token", "bytes"), rows)
    print_line(f"{len(ids):,} tokens")


def next_token(options: Namespace) -> None:
    prompt, sampler = prompt_of(options), sampler_of(options)
    predictor = predictor_of(options)
    check_sampler(sampler, predictor.model)
    vocabulary = predictor.vocabulary
    ids = prompt.context(vocabulary)
    distribution = predictor.after(ids)
    trace = Trace(distribution, sampler, Text(ids, len(ids)))
    everyone = Candidates(trace)
    listed = [everyone[index] for index in range(min(options.top or everyone.count, everyone.count))]
    if options.json:
        candidates = [
            token_json(vocabulary, token)
            | {"rank": rank, "logprob": logprob, "sampler_probability": math.exp(drawn), "removed_by": removed_by}
            for token, rank, logprob, drawn, removed_by in listed
        ]
        unseen = {} if distribution.unseen is None else {"unseen_mass": distribution.unseen}
        result = {"entropy_bits": distribution.entropy, "kept": trace.kept, "candidates": candidates}
        print_json(result | unseen, predictor.model)
        return
    rows = (
        (
            rank,
            token,
            shown(vocabulary.pieces[token]),
            show(logprob, "percent"),
            show(logprob, "logprob"),
            removed_by or show(drawn, "percent"),
        )
        for token, rank, logprob, drawn, removed_by in listed
    )
    print_table((">rank", ">id", "token", ">model", ">logprob", ">sampler"), rows, (each.logprob for each in listed))
    rest = f"entropy {distribution.entropy or 0:.2f} bits"
    if distribution.unseen is not None:
        rest = f"{show_share(distribution.unseen, 'percent')} lies beyond the server's top {distribution.seen}"
    print_line(f"{count(trace.kept)} of {len(vocabulary):,} kept; {rest}")
