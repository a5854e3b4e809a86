"""Table models whose next word depends on the last alone, so that a rate can be worked out without any tree."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np

import tokenwalk
from tokenwalk.models.model import Prediction
from tokenwalk.models.table import END, TableModel


def table_of(chain):
    """`chain` gives, for each word, the weights of the words after it. A prompt is the word "go"."""
    return "".join(
        f"[{json.dumps(word)}]\n" + "".join(f"{json.dumps(after)} = {weight!r}\n" for after, weight in weights.items())
        for word, weights in chain.items()
    )


def model_of(chain):
    return TableModel("chain.toml", table_of(chain))


def chance_without_bad(chain, length):
    """The chance that a reply of at most this length lacks the word "bad"."""
    reached, bad = {"go": 1.0}, 0.0
    for _ in range(length):
        following = {}
        for word, chance in reached.items():
            weights = chain.get(word, {END: 1})
            whole = sum(weights.values())
            for after, weight in weights.items():
                following[after] = following.get(after, 0) + chance * weight / whole
        bad += following.pop("bad", 0)
        following.pop(END, None)
        reached = following
    return 1 - bad


def random_chain(seed, words, evenness, bad, end):
    """Each word has its own weights for all words, and its own hazards of about `bad` and `end`."""
    random, names = np.random.default_rng(seed), [f"w{number}" for number in range(words)]
    return {
        word: dict(zip(names, random.dirichlet([evenness] * words).tolist(), strict=True))
        | {"bad": random.exponential(bad), END: random.exponential(end)}
        for word in ("go", *names)
    }


def _flat():
    """More first words than a fork lists. The failures are among the lightest."""
    names = [f"w{number}" for number in range(300)]
    ends = {name: {"bad": 1, END: 4 if number < 128 else 1} for number, name in enumerate(names)}
    return {"go": {"w0": 100} | {name: 1 - number / 1000 for number, name in enumerate(names[1:])} | {END: 120}} | ends


def _long_failures():
    """Among the light branches, failing replies are long and passing ones short."""
    doors = [f"door{number}" for number in range(30)]
    chain = {"go": {"fine": 30} | dict.fromkeys(doors, 1)} | {door: {END: 1, "hall0": 1} for door in doors}
    return chain | {f"hall{step}": {f"hall{step + 1}" if step < 6 else "bad": 1} for step in range(7)}


# Each with the length of its replies.
CHAINS = {
    "short": (random_chain(1, 6, 0.3, 0.2, 0.8), 6),
    "deep": (random_chain(2, 4, 0.3, 0.03, 0.1), 14),
    "free": (random_chain(3, 12, 2, 0.04, 0.02), 8),
    "flat": (_flat(), 3),
    "rare": (random_chain(4, 6, 0.3, 1e-4, 0.5), 8),
    "hidden": (random_chain(5, 5, 1, 0, 1) | {"w4": {"w3": 1, END: 1, "door": 0.01}, "door": {"bad": 1}}, 8),
    "long failures": (_long_failures(), 10),
}


class Noisy:
    """A table model whose logits move, as a quantised model's do, by amounts that depend on the whole text.

    It declares the 99th percentile of how the gap between two logits differs between two texts.
    """

    def __init__(self, model, noise, salt=0):
        self._model, self._deviation, self._salt = model, noise / 2.58 / 2, salt
        self.can = replace(model.can, noise=noise)

    def __getattr__(self, name):
        return getattr(self._model, name)

    def predict(self, queries, stop):
        exact = self._model.predict(queries, stop)
        return [self._moved(query.ids, each.logits) for query, each in zip(queries, exact, strict=True)]

    def _moved(self, ids, logits):
        moves = np.random.default_rng([self._salt, *ids]).normal(0, self._deviation, len(logits))
        return Prediction((logits + moves).astype(np.float32))


def loaded(model, prompt="go"):
    """The model as `tokenwalk.load` gives it."""
    with mock.patch("tokenwalk.engine.runner.handle.load_model", lambda *_: model):
        handle = tokenwalk.load("toy")
        handle.next(prompt)
    return handle
