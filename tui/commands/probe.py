"""`rank` and `diff`: questions put to the model."""

from argparse import Namespace

from tokenwalk.engine.analysis.scoring import lacks_space, rank_phrases
from tokenwalk.engine.distribution import check_comparable, kl_bits, movers
from tokenwalk.engine.text.numbers import show, show_share
from tokenwalk.models.errors import InputError
from tokenwalk.tui.commands.options import predictor_of, prompt_of, text_prompt
from tokenwalk.tui.commands.output import print_json, print_line, print_table, quoted, report, shown, token_json


def rank(options: Namespace) -> None:
    if options.text is not None and (options.file is not None or options.ids is not None):
        options.text, options.phrases = None, [options.text, *options.phrases]
    elif options.text is None and options.file is None and options.ids is None:
        raise InputError("rank needs a PROMPT and at least one PHRASE")
    if "" in options.phrases:
        raise InputError("a PHRASE cannot be empty")
    prompt = prompt_of(options)
    predictor = predictor_of(options)
    ids = prompt.context(predictor.vocabulary)
    ranked = rank_phrases(predictor, ids, options.phrases, special=options.special)
    for phrase in ranked:
        if lacks_space(predictor.vocabulary.spell(ids[-4:]), phrase.text):
            report(f"{quoted(phrase.text)} has no leading space, so it joins the prompt's last word")
    if options.json:
        results = [{"text": text, "token_ids": own, "logprob": lp, "share": share} for text, own, lp, share in ranked]
        print_json({"results": results}, predictor.model)
        return
    rows = (
        (show(logprob, "logprob"), "?" if share is None else show_share(share, "percent"), len(own), quoted(text))
        for text, own, logprob, share in ranked
    )
    print_table((">logprob", ">share", ">tokens", "phrase"), rows)


def diff(options: Namespace) -> None:
    prompt_a = text_prompt(options, options.text_a)
    prompt_b = prompt_a if options.text_b == options.text_a else text_prompt(options, options.text_b)
    first = predictor_of(options)
    second = first if options.model_b is None else predictor_of(options, options.model_b)
    check_comparable(first.model, second.model)
    vocabulary = first.vocabulary
    a, b = first.after(prompt_a.context(vocabulary)), second.after(prompt_b.context(second.vocabulary))
    moved, divergence = movers(a, b, options.top or len(vocabulary)), kl_bits(a, b)
    if options.json:
        candidates = [
            token_json(vocabulary, each.token) | {"logprob_a": each.logprob_a, "logprob_b": each.logprob_b}
            for each in moved
        ]
        print_json(
            {"kl_bits": divergence, "candidates": candidates, "model_b": second.model.identity.name}, first.model
        )
        return
    rows = (
        (token, shown(vocabulary.pieces[token]), show(in_a, "percent"), show(in_b, "percent"), points)
        for token, in_a, in_b, change in moved
        for points in ["?" if None in (in_a, in_b) else f"{100 * change:+.2f}"]
    )
    print_table((">id", "token", ">A", ">B", ">points"), rows)
    print_line("KL(A||B) " + ("unknown under a server" if divergence is None else f"{divergence:.3f} bits"))
