"""The sampler's stages. Each is a pure function from logits to logits; a removed token's logit is -inf.

A new stage is one function and one entry in `STAGES`. Its flags, controls and saved form follow from the entry.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tokenwalk.engine.distribution import Floats, Tokens
from tokenwalk.engine.limits import Range
from tokenwalk.engine.sampling import grammar
from tokenwalk.engine.sampling.declaration import Context, Stage
from tokenwalk.engine.sampling.parameters import Biases, Number, Parameter, Pattern, Schema, Texts, steps
from tokenwalk.engine.sampling.repeats import completing, repeats, unbroken_repeats


def softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()  # type: ignore[no-any-return]


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max()
    return shifted - math.log(np.exp(shifted).sum())  # type: ignore[no-any-return]


def entropy(logits: Floats) -> float:
    """In nats: 0 if one token is certain, and ln N if N are equally likely."""
    logprobs = log_softmax(logits[logits > -np.inf])
    return abs(float((np.exp(logprobs) * logprobs).sum()))


# Stages that forbid tokens for what they would write.


def regex(logits: Floats, pattern: str, context: Context) -> Floats:
    """Keep the tokens after which the text can still match the pattern."""
    return _keep(logits, grammar.allowed("regex", pattern, context))


def schema(logits: Floats, source: str, context: Context) -> Floats:
    """Keep the tokens after which the text can still become JSON that fits the schema."""
    return _keep(logits, grammar.allowed("schema", source, context))


def ban_text(logits: Floats, texts: Iterable[str], context: Context) -> Floats:
    """Remove any token that would complete one of the texts, however they are split into tokens."""
    return _lower(logits, np.concatenate([tokens for text in texts for tokens in completing(text, context)]), np.inf)


def no_repeat_ngram(logits: Floats, n: int, context: Context) -> Floats:
    """Remove any token that would complete a run of n tokens that the text already has."""
    return _lower(logits, context.ids if n == 1 else list(repeats(context.ids, n - 1)), np.inf)


# Stages that move chosen tokens' logits. Taking 1 off a logit divides the token's odds by e.


def logit_bias(logits: Floats, biases: Iterable[tuple[int, float]]) -> Floats:
    """Add a fixed amount to the logits of chosen tokens."""
    tokens, amounts = zip(*biases, strict=True)
    return _lower(logits, list(tokens), -np.array(amounts))


def repetition_penalty(logits: Floats, penalty: float, context: Context) -> Floats:
    """Divide the positive logit of a token that has occurred, and multiply a negative one."""
    penalty = min(max(penalty, 1e-100), 1e100)  # beyond this nothing changes, and logits would overflow
    tokens, _ = context.occurrences()
    scaled, used = logits.copy(), logits[tokens]
    scaled[tokens] = np.where(used > 0, used / penalty, used * penalty)
    return scaled


def presence_penalty(logits: Floats, penalty: float, context: Context) -> Floats:
    """Subtract from the logit of each token that has occurred."""
    tokens, _ = context.occurrences()
    return _lower(logits, tokens, penalty)


def frequency_penalty(logits: Floats, penalty: float, context: Context) -> Floats:
    """Subtract from a token's logit once for each time that it has occurred."""
    tokens, counts = context.occurrences()
    return _lower(logits, tokens, penalty * counts.astype(np.float64))


def dry(logits: Floats, multiplier: float, base: float, allowed: int, window: int, context: Context) -> Floats:
    """Don't Repeat Yourself: penalise a token that would go on with an earlier passage, the more the longer it is."""
    found = unbroken_repeats(context, allowed, window)
    excess = np.array([repeat.length - allowed for repeat in found.values()])
    with np.errstate(over="ignore"):
        penalties = multiplier * base**excess
    return _lower(logits, list(found), np.minimum(penalties, 1e38))  # a penalty never removes a token


# Stages that look only at the shape of the distribution.


def temperature(logits: Floats, heat: float, spread: float = 0, exponent: float = 1) -> Floats:
    """Divide the logits. With a spread, the heat is dynamic: lower where the model is sure, higher where it is not."""
    if spread and (count := np.count_nonzero(logits > -np.inf)) > 1:
        low, high = max(heat - spread, 0), heat + spread
        doubt = min(entropy(logits) / math.log(count), 1)
        heat = low + (high - low) * doubt**exponent
    # At 0, and where dividing could overflow, only the best token is left: that is greedy decoding.
    return top_k(logits, 1) if heat < 1e-30 else logits / heat


def top_n_sigma(logits: Floats, n: float) -> Floats:
    """Keep the logits within n standard deviations of the largest. No temperature changes which those are."""
    sigma = float(logits[logits > -np.inf].std())
    return _keep(logits, logits >= logits.max() - n * sigma)


def top_k(logits: Floats, k: int) -> Floats:
    """Keep the k most likely tokens."""
    if k >= len(logits):
        return logits
    head = _head(logits, lambda head: len(head) >= k)
    return _keep_best(logits, logits, k, np.partition(logits[head], -k)[-k])


def top_p(logits: Floats, mass: float) -> Floats:
    """Keep the shortest run of most likely tokens whose probabilities sum to at least `mass`."""
    return _keep_run(logits, logits, softmax(logits), mass)


def min_p(logits: Floats, share: float) -> Floats:
    """Keep the tokens that are at least `share` as likely as the best one."""
    return _keep(logits, logits >= logits.max() + math.log(share) - _ROUNDING)


def typical_p(logits: Floats, mass: float) -> Floats:
    """Top-p over tokens ordered by how near their surprisal is to the entropy, which is the mean surprisal."""
    surprisals = -log_softmax(logits)
    return _keep_run(logits, -np.abs(surprisals - entropy(logits)), softmax(logits), mass)


def xtc(logits: Floats, threshold: float) -> Floats:
    """eXclude Top Choices: of the tokens with at least this probability, keep only the least likely."""
    choices = np.flatnonzero(softmax(logits) >= threshold * (1 - _ROUNDING))
    likeliest_first = choices[np.argsort(-logits[choices], kind="stable")]
    return _lower(logits, likeliest_first[:-1], np.inf)


_ROUNDING = 1e-6  # float32 logits put a figure that is exactly on a boundary this far to either side


def _lower(logits: Floats, tokens: Tokens | list[int], amounts: Floats | float) -> Floats:
    """A token that is listed twice is lowered once."""
    lowered = logits.copy()
    lowered[tokens] -= amounts
    return lowered


def _keep(logits: Floats, kept: grammar.Mask) -> Floats:
    return np.where(kept, logits, -np.inf)


def _keep_best(logits: Floats, merit: Floats, count: int, least: float) -> Floats:
    """Keep exactly the `count` tokens of highest merit, the last of which has `least`. Ties go to the lower id."""
    kept = merit >= least
    if extra := np.count_nonzero(kept) - count:
        kept[np.flatnonzero(merit == least)[-extra:]] = False
    return _keep(logits, kept)


def _head(merit: Floats, enough: Callable[[Tokens], bool]) -> Tokens:
    """Enough of the tokens of highest merit. A few passes to find them cost less than sorting the vocabulary."""
    best = merit.max()
    for reach in (4, 6, 8, 10, 12):
        if enough(head := np.flatnonzero(merit >= best - reach)):
            return head
    return np.arange(len(merit))


def _keep_run(logits: Floats, merit: Floats, probabilities: Floats, mass: float) -> Floats:
    """Keep the fewest tokens of highest merit whose probabilities sum to at least `mass`. Always one or more."""
    head = _head(merit, lambda head: probabilities[head].sum() > mass)
    order = head[np.argsort(-merit[head])]
    reached = np.searchsorted(np.cumsum(probabilities[order]), mass - _ROUNDING * min(mass, 1 - mass))
    count = min(int(reached) + 1, len(order))
    return _keep_best(logits, merit, count, merit[order[count - 1]])


BIAS = "logit-bias"
_SHARE, _COUNT = Range(0, 1), Range(0, whole=True)
_TWENTIETHS, _PENALTIES = steps(0, 1, 0.05), steps(-2, 2, 0.1)
_REPETITIONS = (*steps(0.5, 0.9, 0.1), 0.95, *steps(1, 1.1, 0.01), *steps(1.15, 2, 0.05))
_TOP_KS = (*range(11), 15, 20, 30, 40, 50, 100, 200, 500, 1000, 5000)


def _stage(apply: Callable[..., Floats], first: Parameter, *others: Parameter, **options: Any) -> Stage:
    return Stage(apply.__name__.replace("_", "-"), apply, (first, *others), **options)


# In the default order.
STAGES = {
    stage.name: stage
    for stage in (
        _stage(regex, Pattern("regex", "", "the text must match a pattern"), reads="context"),
        _stage(schema, Schema("schema", "", "the text must fit a JSON Schema"), reads="context"),
        _stage(ban_text, Texts("ban-text", (), "no token may complete this text"), reads="context"),
        _stage(logit_bias, Biases(BIAS, (), "adds to chosen tokens' logits"), reads="ids"),
        _stage(
            repetition_penalty,
            Number(
                "repetition-penalty", 1, "scales down used tokens' logits", Range(0, open_below=True), _REPETITIONS, 1.1
            ),
            reads="context",
        ),
        _stage(
            presence_penalty,
            Number("presence-penalty", 0, "lowers a used token's logit once", Range(-2, 2), _PENALTIES, 0.5),
            reads="context",
        ),
        _stage(
            frequency_penalty,
            Number("frequency-penalty", 0, "lowers a logit once for each use", Range(-2, 2), _PENALTIES, 0.5),
            reads="context",
        ),
        _stage(
            dry,
            Number("dry-multiplier", 0, "penalises repeating a passage", Range(0), (*steps(0, 2, 0.1), 3, 4, 5), 0.8),
            Number("dry-base", 1.75, "the penalty's growth per token", Range(1), steps(1, 4, 0.25)),
            Number("dry-allowed-length", 2, "the longest repeat that is free", Range(1, whole=True), _TOP_KS[1:13]),
            Number(
                "dry-penalty-last-n",
                -1,
                "how far back to look; -1 is all",
                Range(-1, whole=True),
                (-1, *(2**power for power in range(4, 13))),
            ),
            reads="context",
        ),
        _stage(
            no_repeat_ngram,
            Number("no-repeat-ngram", 0, "no run of n tokens comes twice", _COUNT, _TOP_KS[:13], 3),
            reads="context",
        ),
        _stage(
            temperature,
            Number(
                "temperature", 1, "below 1 sharpens, above flattens", Range(0), (*steps(0, 2, 0.1), 2.5, 3, 4, 5, 10)
            ),
            Number(
                "dynatemp-range",
                0,
                "lets entropy move the temperature",
                Range(0, 100),
                steps(0, 2, 0.1),
                0.5,
                switches=True,
            ),
            Number("dynatemp-exp", 1, "above 1 keeps it cool for longer", Range(0, 100), steps(0, 4, 0.25)),
        ),
        _stage(
            top_n_sigma, Number("top-n-sigma", 0, "within n deviations of the best", Range(0), steps(0, 5, 0.25), 1)
        ),
        _stage(top_k, Number("top-k", 0, "keeps the k most likely tokens", _COUNT, _TOP_KS, 40)),
        _stage(top_p, Number("top-p", 1, "keeps the top ones that sum to p", _SHARE, _TWENTIETHS, 0.9)),
        _stage(
            min_p,
            Number("min-p", 0, "cuts all below p times the best", _SHARE, (0, 0.01, 0.02, *_TWENTIETHS[1:]), 0.05),
        ),
        _stage(typical_p, Number("typical-p", 1, "top-p, most typical tokens first", _SHARE, _TWENTIETHS, 0.9)),
        _stage(
            xtc,
            Number("xtc-probability", 0, "by chance, cuts the top choices", _SHARE, _TWENTIETHS, 0.5),
            Number("xtc-threshold", 0.1, "a top choice is at least this", _SHARE, (0.01, 0.02, *_TWENTIETHS[1:11])),
            by_chance=True,
        ),
    )
}
