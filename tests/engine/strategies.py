"""Any logits and any allowed settings, for property tests."""

import math

from hypothesis import strategies as st

from tokenwalk.engine.sampling.parameters import Biases, Number, Pattern, Schema, Texts
from tokenwalk.engine.sampling.presets import PRESETS
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.stages import STAGES

SIZE = 7
_LOGIT = st.floats(-400, 400, width=32) | st.sampled_from([0.0, 1.0, -math.inf])
LOGITS = st.lists(_LOGIT, min_size=SIZE, max_size=SIZE).filter(lambda logits: max(logits) > -math.inf)
PARAMETERS = [each for stage in STAGES.values() for each in stage.parameters]
_FORMS = {
    Biases: st.dictionaries(st.integers(0, SIZE - 1).map(str), st.floats(-100, 100), max_size=2),
    Texts: st.lists(st.text("ab -'é\n", min_size=1, max_size=3), max_size=2),
    Pattern: st.sampled_from(["[a-d]+", "-?a'b", " (b|c)*"]),
    Schema: st.sampled_from([{}, {"properties": {"z": {"const": "it's"}, "a": {"const": None}}}]),
}


def forms_of(parameter):
    if not isinstance(parameter, Number):
        return _FORMS[type(parameter)]
    allowed = parameter.allowed
    if allowed.whole:
        return st.integers(allowed.low, SIZE) | st.integers(allowed.low, 10**30)
    anything = st.floats(allowed.low, min(allowed.high, 9e307), exclude_min=allowed.open_below)
    return anything | st.sampled_from(parameter.notches)


@st.composite
def samplers(draw):
    sampler = Sampler(seed=draw(st.integers(0, 2**63 - 1))).with_preset(draw(st.sampled_from(list(PRESETS))))
    for parameter in draw(st.lists(st.sampled_from(PARAMETERS), max_size=12)):
        sampler = sampler.with_value(parameter.name, draw(forms_of(parameter)))
    return sampler.with_order(draw(st.permutations(list(STAGES)))) if draw(st.booleans()) else sampler
