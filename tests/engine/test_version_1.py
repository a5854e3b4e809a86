"""Files that format version 1 wrote. Every later release must open them, so never write them again."""

import json
import shutil
from pathlib import Path

import pytest

from tests.engine.trees import leaves, state, write
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Walk, draw_walks
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.formats import files
from tokenwalk.engine.storage.library import Library
from tokenwalk.engine.tree.transfer import fits
from tokenwalk.models.load import Choice

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def autosave(tmp_path):
    shutil.copy(FIXTURES / "version-1.sqlite", tmp_path)
    autosave = Autosave.open(Library(tmp_path), "version-1")
    yield autosave
    autosave.close()


@pytest.fixture(params=["store", "export"])
def tree(request, autosave):
    if request.param == "store":
        return autosave.tree
    return files.import_tree(FIXTURES / "version-1.json", Choice("gpt2"), pytest.fail, pytest.fail)


def test_it_opens_whole(tree):
    assert leaves(tree) == [
        "Once upon a star’s 🙂<|endoftext|>",
        "Once upon a certain day",
        "Once upon a time a man might make the mistake",
    ]
    assert tree.spell(tree.cursor.path()) == b"Once upon a time a man might make"
    written, again = json.loads((FIXTURES / "version-1.json").read_text()), json.loads(files.render(tree, "", "json"))
    added = {"version": 3, "reach": "sentence", "keep": 0, "checks": [], "stops": [], "max_tokens": None, "case": None}
    for old, new in zip(
        [written["sampler"], *written["samplers"]], [again["sampler"], *again["samplers"]], strict=True
    ):
        if "order" in new:  # it now names every stage
            new["order"] = [stage for stage in new["order"] if stage in old["order"]]
    assert again == written | added


def test_it_draws_on_as_it_would_have(tree, gpt2):
    def drawn(node, sampler, stream, length):
        walk = Walk(stream)
        list(draw_walks(Predictor(gpt2), Text(node.ids(), node.prompt_length), sampler, [walk], length))
        return walk.tokens

    assert fits(tree, gpt2.identity, gpt2.vocabulary)
    for node in tree.line.nodes[4:]:
        assert drawn(node.parent, node.sampler, 0, 1) == [node.token]
    assert drawn(tree.cursor, tree.sampler, tree.cursor.draws, 8) == [340, 284, 465, 3656, 290, 407, 307, 1498]


def test_the_store_is_saved_on_in_place(autosave, gpt2):
    autosave.tree.bind(gpt2.identity, gpt2.vocabulary)
    write(autosave.tree, " a wish")
    autosave.flush()
    assert state(sqlite.read(autosave.library.path("version-1"))[0]) == state(autosave.tree)
    assert autosave.tree.trusted and sqlite.read_header(autosave.library.path("version-1")).trusted


def test_reading_or_exporting_it_leaves_it_untouched(autosave):
    autosave.library.listings()
    for format in files.SUFFIXES:
        files.render(autosave.tree, "", format)
    autosave.close()
    assert autosave.library.path("version-1").read_bytes() == (FIXTURES / "version-1.sqlite").read_bytes()
