"""Three SmolLM2 models and Pythia-70m from the Hub, against transformers and against themselves in int8."""

import numpy as np
import pytest

from tests.models.running import every_row
from tests.models.test_real_models import PROSE
from tests.support.tiny_models import log_softmax
from tokenwalk.models.load import Choice, load_model

pytestmark = pytest.mark.large

# From transformers in float64: the logprobs of the prose's tokens 1, 2, 11, 51 and 99, and their sum from 1 to 99.
REFERENCE = {
    "HuggingFaceTB/SmolLM2-135M": ([-11.58807, -7.18715, -1.1001, -2.5726, -0.90244], -301.2952),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ([-16.18968, -6.97281, -0.99591, -3.33745, -0.95704], -307.8154),
    "HuggingFaceTB/SmolLM2-360M-Instruct": ([-13.19832, -5.41647, -0.67264, -2.25485, -1.55439], -278.9181),
    "EleutherAI/pythia-70m": ([-12.14171, -6.23447, -1.29716, -2.60359, -2.19151], -335.6986),
}


@pytest.mark.parametrize("name", REFERENCE)
def test_fp32_gives_the_reference_logprobs_and_int8_stays_near_even_after_the_first_token(name):
    slack = 3 if "pythia" in name else 1  # its logits lie near 1,000
    model = load_model(Choice(name))
    ids = model.vocabulary.encode(PROSE)
    exact = log_softmax(every_row(model, ids))
    taken = exact[np.arange(99), ids[1:100]]
    assert taken[[0, 1, 10, 50, 98]] == pytest.approx(REFERENCE[name][0], abs=slack * 1e-3)
    assert taken.sum() == pytest.approx(REFERENCE[name][1], abs=slack * 5e-3)

    model = load_model(Choice(name, "int8"))
    divergence = (np.exp(exact) * (exact - log_softmax(every_row(model, ids)))).sum(axis=1)
    same = every_row(model, ids).argmax(axis=1) == exact.argmax(axis=1)
    print(f"{name}, {len(ids)} positions: mean KL {divergence.mean():.4f}, same top token {same.mean():.1%}")
    assert 0 < divergence.mean() < (0.007 if "pythia" in name else 0.004)
    assert divergence[0] < 0.1  # it reaches 2 if the layers with enormous activations are rounded too
