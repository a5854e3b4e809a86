"""Files that format version 3 wrote. Every later release must open them, so never write them again."""

import json

import pytest

from tests.engine.test_version_2 import FIXTURES, opened, pruned_branches_never_expire  # noqa: F401
from tests.engine.trees import leaves
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Walk, draw_walks
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.storage.formats import files
from tokenwalk.models.load import Choice, load_model


@pytest.fixture(params=["store", "export"])
def tree(request, tmp_path):
    return opened("version-3", request.param, tmp_path)


def test_every_field_is_kept(tree):
    written = json.loads((FIXTURES / "version-3.json").read_text(encoding="utf-8"))
    assert json.loads(files.render(tree, "", "json")) == written
    assert (len(leaves(tree)), len(tree.checks), tree.stops, tree.max_tokens, tree.case) == (8, 2, (".",), 5, "seven")


def test_the_store_keeps_its_pruned_branch(tmp_path):
    tree = opened("version-3", "store", tmp_path)
    assert tree.undo() == "prune" and " Le chat et mange." in leaves(tree)


def test_it_draws_on_as_it_would_have(tree):
    predictor, walk = Predictor(load_model(Choice.of(tree.model, None))), Walk(tree.cursor.draws)
    list(draw_walks(predictor, Text(tree.ids(), tree.cursor.prompt_length, tree.case), tree.sampler, [walk], 8))
    assert walk.tokens == [4, 7, 3, 7, 3, 7, 4, 6]
