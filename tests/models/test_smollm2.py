"""The three SmolLM2 models from the Hub, against transformers and against themselves in int8."""

import numpy as np
import pytest

from tests.models.running import every_row
from tests.models.test_real_models import PROSE
from tests.support.tiny_models import log_softmax
from tokenwalk.models.load import Choice, load_model

pytestmark = pytest.mark.large

# From transformers in float64: the logprobs of the prose's tokens 1, 2, 11, 51 and 99, and their sum from 1 to 99.
REFERENCE = {
    "135M": ([-11.58807, -7.18715, -1.1001, -2.5726, -0.90244], -301.2952),
    "135M-Instruct": ([-16.18968, -6.97281, -0.99591, -3.33745, -0.95704], -307.8154),
    "360M-Instruct": ([-13.19832, -5.41647, -0.67264, -2.25485, -1.55439], -278.9181),
}


@pytest.mark.parametrize("size", REFERENCE)
def test_fp32_gives_the_reference_logprobs_and_int8_stays_near_even_after_the_first_token(size):
    name = f"HuggingFaceTB/SmolLM2-{size}"
    model = load_model(Choice(name))
    ids = model.vocabulary.encode(PROSE)
    exact = log_softmax(every_row(model, ids))
    taken = exact[np.arange(99), ids[1:100]]
    assert taken[[0, 1, 10, 50, 98]] == pytest.approx(REFERENCE[size][0], abs=1e-3)
    assert taken.sum() == pytest.approx(REFERENCE[size][1], abs=5e-3)

    model = load_model(Choice(name, "int8"))
    divergence = (np.exp(exact) * (exact - log_softmax(every_row(model, ids)))).sum(axis=1)
    same = every_row(model, ids).argmax(axis=1) == exact.argmax(axis=1)
    print(f"{size}, {len(ids)} positions: mean KL {divergence.mean():.4f}, same top token {same.mean():.1%}")
    assert 0 < divergence.mean() < 0.004
    assert divergence[0] < 0.1  # it reaches 2 if the layers with enormous activations are rounded too
