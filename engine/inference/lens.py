"""The logit lens: how the prediction of the next token forms, block by block."""

from collections.abc import Sequence

from tokenwalk.engine.distribution import Distribution
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.models.errors import InputError
from tokenwalk.models.model import Layered

ROUGH = "Early blocks are only a rough reading: the head was trained on the last."


def logit_lens(predictor: Predictor, ids: Sequence[int]) -> list[Distribution]:
    """Return what would follow `ids` if the model ended after each of its blocks.

    The last distribution is `predictor.after(ids)` itself, so it agrees with every other view to the last digit.
    The head was trained on the last block alone, which makes the early ones only a rough reading.
    """
    model = predictor.model
    if not isinstance(model, Layered):
        raise InputError(f"{model.identity.name} does not show its layers: that needs a local ONNX model")
    *earlier, _ = model.predict_by_block(predictor.window(ids), predictor.stop)
    return [*(Distribution(prediction, predictor.vocabulary) for prediction in earlier), predictor.after(ids)]
