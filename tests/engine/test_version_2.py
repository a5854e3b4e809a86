"""Files that format version 2 wrote. Every later release must open them, so never write them again."""

import json
import math
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.engine.trees import leaves, state, write
from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Walk, draw_walks
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.storage import records, sqlite
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.formats import files
from tokenwalk.engine.storage.library import Library
from tokenwalk.engine.tree.transfer import fits
from tokenwalk.models.load import Choice, load_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORE = FIXTURES / "version-2.sqlite"


@pytest.fixture(autouse=True)
def pruned_branches_never_expire(monkeypatch):
    monkeypatch.setattr(records, "KEPT_DAYS", 10**6)


@pytest.fixture
def autosave(tmp_path):
    shutil.copy(STORE, tmp_path)
    autosave = Autosave.open(Library(tmp_path), "version-2")
    yield autosave
    autosave.close()


def opened(name, kind, folder):
    if kind == "store":
        return sqlite.read(Path(shutil.copy(FIXTURES / f"{name}.sqlite", folder)))[0]
    return files.import_tree(FIXTURES / f"{name}.json", Choice("gpt2"), pytest.fail, pytest.fail)


@pytest.fixture(params=["store", "export"])
def tree(request, tmp_path):
    return opened("version-2", request.param, tmp_path)


@pytest.mark.parametrize("kind", ["store", "export"])
@pytest.mark.parametrize("name", ["version-2", "version-2-server"])
def test_every_field_is_kept_and_the_check_becomes_a_list(name, kind, tmp_path):
    written = json.loads((FIXTURES / f"{name}.json").read_text(encoding="utf-8"))
    added = {"version": 3, "checks": [written.pop("check")], "keep": 0, "stops": [], "max_tokens": None, "case": None}
    again = json.loads(files.render(opened(name, kind, tmp_path), "", "json"))
    for old, new in zip(
        [written["sampler"], *written["samplers"]], [again["sampler"], *again["samplers"]], strict=True
    ):
        if "order" in new:  # it now names every stage
            new["order"] = [stage for stage in new["order"] if stage in old["order"]]
    assert again == written | added


def test_it_opens_whole(tree):
    assert leaves(tree) == [
        " Le chat rêve et dort et dort",
        " Le chat rêve et mange et dort",
        " Le chat mange.<end>",
        " Le chat dort et mange et rêve",
        " Le chat et rêve et dort",
    ]
    assert tree.checks == (Check("match", "mange"),)
    assert tree.line.at(2).children[-1].logprob == -math.inf


def test_an_untrusted_store_stays_untrusted(tmp_path):
    assert not opened("version-2-server", "store", tmp_path).trusted


def test_it_draws_on_as_it_would_have(tree):
    model = load_model(Choice.of(tree.model, None))
    assert fits(tree, model.identity, model.vocabulary)
    walk = Walk(tree.cursor.draws)
    list(draw_walks(Predictor(model), Text(tree.ids(), tree.cursor.prompt_length), tree.sampler, [walk], 8))
    assert walk.tokens == [7, 3, 7, 4, 7, 4, 7, 4]


def test_its_first_change_migrates_the_store_with_its_check_and_pruned_branch(autosave):
    model, path = load_model(Choice.of(autosave.tree.model, None)), autosave.library.path("version-2")
    autosave.tree.bind(model.identity, model.vocabulary)
    write(autosave.tree, " dort")
    autosave.flush()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (3,)
    again = sqlite.read(path)[0]
    assert state(again) == state(autosave.tree) and again.checks == (Check("match", "mange"),)
    assert again.undo() == "prune" and " Le chat et mange." in leaves(again)


def test_purging_keeps_the_check(tmp_path):
    path = Path(shutil.copy(STORE, tmp_path))
    (head,) = sqlite.read(path)[0].pruned
    sqlite.erase(path, [node.id for node in head.subtree()])
    again = sqlite.read(path)[0]
    assert again.checks == (Check("match", "mange"),) and not again.pruned


def test_reading_or_exporting_it_leaves_it_untouched(autosave):
    autosave.library.listings()
    for format in files.SUFFIXES:
        files.render(autosave.tree, "", format)
    autosave.close()
    assert autosave.library.path("version-2").read_bytes() == STORE.read_bytes()
