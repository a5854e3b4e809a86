"""Distributions and traces from a few numbers."""

import numpy as np

from tests.support.table_model import vocabulary_of
from tokenwalk.engine.distribution import Distribution
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text, Trace
from tokenwalk.models.model import Prediction


def logits_of(*probabilities):
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def distribution_of(logits, unseen=None, vocabulary=None):
    """Unless a vocabulary is given, the tokens are a, b, c and so on, and the last is end-of-text."""
    vocabulary = vocabulary or vocabulary_of([chr(97 + token).encode() for token in range(len(logits))])
    return Distribution(Prediction(np.asarray(logits, np.float32), unseen), vocabulary)


def trace_of(logits, form=None, *, text=(), prompt_length=0, unseen=None, vocabulary=None):
    distribution = distribution_of(logits, unseen, vocabulary)
    return Trace(distribution, Sampler().updated(form or {}), Text(text, prompt_length))


def chances(trace):
    return np.exp(trace.final.logprobs).tolist()
