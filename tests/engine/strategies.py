"""Any logits and any allowed settings, for property tests."""

from hypothesis import strategies as st

from tokenwalk.engine.sampling.sampler import PRESETS, Sampler
from tokenwalk.engine.sampling.stages import BIAS, STAGES

SIZE = 7
LOGITS = st.lists(st.floats(-400, 400, width=32) | st.sampled_from([0.0, 1.0]), min_size=SIZE, max_size=SIZE)


def values_of(stage):
    allowed = STAGES[stage].allowed
    if allowed.whole:
        return st.integers(0, SIZE) | st.integers(0, 10**30)
    anything = st.floats(allowed.low, min(allowed.high, 9e307), exclude_min=allowed.open_below)
    return anything | st.sampled_from(STAGES[stage].notches or (-100, 100))


@st.composite
def samplers(draw):
    sampler = Sampler(seed=draw(st.integers(0, 2**63 - 1))).with_preset(draw(st.sampled_from(list(PRESETS))))
    for stage in draw(st.lists(st.sampled_from(list(STAGES)), max_size=12)):
        value = draw(values_of(stage))
        if stage == BIAS:
            sampler = sampler.with_bias(draw(st.integers(0, SIZE - 1)), value)
        else:
            sampler = sampler.with_value(stage, value)
    return sampler.with_order(draw(st.permutations(list(STAGES)))) if draw(st.booleans()) else sampler
