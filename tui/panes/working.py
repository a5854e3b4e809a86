"""The arithmetic of the sampler's chosen stage at the cursor, written out in one line."""

import math

import numpy as np

from tokenwalk.engine.limits import plain
from tokenwalk.engine.sampling.column import Column
from tokenwalk.engine.sampling.trace import Trace
from tokenwalk.engine.text.numbers import chance
from tokenwalk.tui.explorer.controls import stage_of
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.terminal.rows import token_label

_TERMS = 4  # of a sum that are written out


def working(ui: Explorer, trace: Trace, token: int | None = None) -> str:
    """Top-p's running sum, or what a penalty subtracts from `token` or else from the likeliest token that it lowers."""
    stage = stage_of(trace.sampler, ui.control)
    index = next((index for index, column in enumerate(trace.columns) if index and column.stage == stage), None)
    if index is None or not trace.columns[index].kept:
        return ""
    before, after = trace.columns[index - 1 : index + 1]
    if stage == "top-p":
        return _running_sum(before, after, trace.sampler.value("top-p"))
    return _subtraction(ui, before, after, token) if after.stage.endswith("-penalty") else ""


def _running_sum(before: Column, after: Column, share: float) -> str:
    logprobs = np.sort(before.logprobs[after.tokens])[::-1]
    terms = [chance(float(logprob)) for logprob in logprobs[:_TERMS]]
    if len(logprobs) > _TERMS:
        terms[-1] = f"{len(logprobs) - _TERMS + 1:,} more"
    total = f" = {chance(math.log(np.exp(logprobs).sum()))}" if len(terms) > 1 else ""
    return f"top-p: {' + '.join(terms)}{total}, which reaches {plain(share)}"


def _subtraction(ui: Explorer, before: Column, after: Column, token: int | None) -> str:
    changed = np.flatnonzero(before.logits != after.logits)
    if not len(changed):
        return ""
    if token is None or before.logits[token] == after.logits[token]:
        token = int(changed[before.logits[changed].argmax()])
    old, new = float(before.logits[token]), float(after.logits[token])
    name, sign = token_label(ui.vocabulary.pieces[token]), "−" if new < old else "+"
    chances = f"{chance(before.logprob(token))} → {chance(after.logprob(token))}"
    return f"{after.stage}: {name:.20} {chances}; its logit is {old:.2f} {sign} {abs(old - new):.2f} = {new:.2f}"
