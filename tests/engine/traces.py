"""Distributions and traces from a few numbers."""

import numpy as np

from tokenwalk.engine.distribution import Distribution
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text, Trace
from tokenwalk.models.model import Prediction


def logits_of(*probabilities):
    return np.log(probabilities)


def distribution_of(logits, unseen=None):
    return Distribution(Prediction(np.asarray(logits, np.float32), unseen))


def trace_of(logits, form=None, *, text=(), prompt_length=0, unseen=None):
    return Trace(distribution_of(logits, unseen), Sampler().updated(form or {}), Text(text, prompt_length))


def chances(trace):
    return np.exp(trace.final.logprobs).tolist()
