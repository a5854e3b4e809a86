"""`search`: the most likely continuations."""

from argparse import Namespace

from tokenwalk.engine.analysis.search import Outcome, beam_search, exact_search, verdict
from tokenwalk.engine.text.numbers import show, show_share
from tokenwalk.tui.commands.options import predictor_of, prompt_of
from tokenwalk.tui.commands.output import print_json, print_line, print_table, progress, quoted


def search(options: Namespace) -> None:
    prompt = prompt_of(options)
    predictor = predictor_of(options)
    vocabulary, length = predictor.vocabulary, options.max_tokens
    ids = prompt.context(vocabulary)
    if options.beams:
        steps, most = beam_search(predictor, ids, length, options.n, options.beams), options.beams * length
    else:
        steps, most = exact_search(predictor, ids, length, options.n, options.budget), options.budget
    outcome = Outcome([], 0)
    for outcome in steps:
        progress("Searching", outcome.explored, most)
    texts = [
        vocabulary.spell(token for token in found.tokens if token not in vocabulary.ends).decode(errors="replace")
        for found in outcome.results
    ]
    pairs = list(zip(texts, outcome.results, strict=True))
    if options.json:
        results = [{"text": text, "token_ids": found.tokens, "logprob": found.logprob} for text, found in pairs]
        about = {"proved": outcome.proved, "mass": outcome.mass, "bound": outcome.open_bound, "nodes": outcome.explored}
        print_json({"results": results} | about, predictor.model)
        return
    rows = ((show(found.logprob, "logprob"), show(found.logprob, "percent"), quoted(text)) for text, found in pairs)
    print_table((">logprob", ">probability", "text"), rows)
    print_line(f"{verdict(outcome)}; together {show_share(outcome.mass, 'percent')}")
