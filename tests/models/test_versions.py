"""An export of another version is rebuilt, and saved trees know whether its logprobs still hold."""

import json
import shutil
import zlib

import pytest

from tests.models.running import assert_runs_right
from tests.support.tiny_models import add_token, edit_json, tiny_llama
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.tree.transfer import fits
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.families.llama import Llama
from tokenwalk.models.files.cache import CacheEntry
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.text.vocabulary import Vocabulary

NAME = "owner/tiny"


@pytest.fixture
def tiny(tmp_path):
    return tiny_llama(tmp_path / "tiny", tie_word_embeddings=True)


def start(name=NAME, precision="fp32"):
    """The model, and the slow steps that it took."""
    steps = set()
    model = load_model(Choice(name, precision, 1), lambda what, *_, **__: steps.add(what.split()[0]))
    return model, steps & {"Looking", "Exporting", "Quantising"}


def forget_facts(name, *keys):
    shutil.rmtree(CacheEntry(name).folder / "sampler")  # which no release before these facts made
    for path in CacheEntry(name).folder.glob("*/manifest.json"):
        facts = {key: value for key, value in json.loads(path.read_text())["facts"].items() if key not in keys}
        edit_json(path, facts=facts, checksum=zlib.crc32(json.dumps(facts, sort_keys=True).encode()))


def test_an_export_with_no_version_is_rebuilt_at_its_own_revision(hub, tiny):
    identity = start()[0].identity
    forget_facts(NAME, "version", "config")
    hub.commit = "b" * 40
    model, steps = start()
    assert (model.identity, steps) == (identity, {"Looking", "Exporting"})
    assert_runs_right(tiny, model)


def test_a_checkpoint_that_was_once_misread_has_a_marked_revision(tmp_path, cache):
    tiny = tiny_llama(tmp_path / "tiny")
    assert "+" not in start(tiny.name)[0].identity.revision
    edit_json(tiny.folder / "config.json", tie_word_embeddings=True)  # beside a stored head
    assert start(tiny.name)[0].identity.revision.endswith("+2")


def test_a_new_version_of_a_family_rebuilds_both_precisions(tiny, cache, monkeypatch):
    start(tiny.name, "int8")
    monkeypatch.setattr(Llama, "version", 2)
    assert [start(tiny.name, "int8")[1] for _ in range(2)] == [{"Exporting", "Quantising"}, set()]


def test_a_tree_with_the_releases_spelling_of_a_token_grows_on_in_place(tiny, cache):
    add_token(tiny.folder, 292, "▁▁", special=False)
    model = start(tiny.name)[0]
    now = model.vocabulary
    was = Vocabulary([*now.pieces[:292], "▁▁".encode(), *now.pieces[293:]], now.encoder, now.end)
    tree = Tree(model.identity, Sampler())
    tree.bind(model.identity, was)
    tree.new_prompt((1, 260, 292, 261))
    assert tree.digest != now.digest
    assert fits(tree, model.identity, now)
    tree.bind(model.identity, now)
    assert [tree.pieces[token] for token in tree.ids()] == [b"<s>", b"a", b"  ", b"b"]


def test_a_graph_with_other_inputs_is_rebuilt_in_both_precisions_as_the_same_model(tiny, cache):
    identity = start(tiny.name, "int8")[0].identity
    forget_facts(tiny.name, "interface")
    model, steps = start(tiny.name, "int8")
    assert (model.identity, steps) == (identity, {"Exporting", "Quantising"})
