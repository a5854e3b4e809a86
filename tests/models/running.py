"""Short ways to run a model."""

import numpy as np

from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.model import Query, Stop, silent


def load(tiny, precision="fp32", progress=silent):
    return load_model(Choice(tiny.name, precision, threads=1), progress)


def ask(model, *queries):
    return np.array([prediction.logits for prediction in model.predict(queries, Stop())])


def every_row(model, ids):
    return ask(model, Query(tuple(ids), len(ids)))


def assert_runs_right(tiny, model=None):
    ids = (5, 261, 70, 9, 299)
    np.testing.assert_allclose(every_row(model or load(tiny), ids), tiny.logits(ids), atol=1e-4)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
