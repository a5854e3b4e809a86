"""What release 0.1.0 left in the cache stays in use, unless its figures were wrong."""

import json
import zlib

import numpy as np
import pytest
from huggingface_hub import constants

from tests.models.running import assert_runs_right
from tests.support.tiny_models import add_token, edit_json, edit_weights, tiny_llama
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.tree.transfer import fits
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError
from tokenwalk.models.families.llama import Llama
from tokenwalk.models.files.cache import Entry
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


def as_released(name=NAME):
    """Export the model, and keep only the facts that the release wrote."""
    identity = start(name, "int8")[0].identity
    for path in Entry(name).folder.glob("*/manifest.json"):
        facts = json.loads(path.read_text())["facts"]
        facts = {key: facts[key] for key in facts.keys() - {"version", "config", "misread_before", "centre_head"}}
        if "architecture" in facts:
            facts["architecture"]["rope_theta"] = 10000.0
        edit_json(path, facts=facts, checksum=zlib.crc32(json.dumps(facts, sort_keys=True).encode()))
    return identity


def test_a_sound_export_is_checked_once_without_its_weights_and_serves_offline_until_then(hub, tiny, monkeypatch):
    identity = as_released()
    hub.sent.clear()
    hub.commit = "b" * 40
    for offline, expected in ((True, {"Looking"}), (False, {"Looking"}), (False, set())):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        model, steps = start(precision="int8")
        assert (model.identity, steps) == (identity, expected)
    assert "model.safetensors" not in hub.sent
    assert_runs_right(tiny, start()[0])


def test_a_built_in_model_and_a_sound_folder_need_neither_a_look_up_nor_an_export(hub, tiny):
    for name in ("gpt2", tiny.name):
        identity = as_released(name)
        model, steps = start(name, "int8")
        assert (model.identity, steps) == (identity, set())


@pytest.mark.parametrize("fault", ["head", "shards"])
def test_a_misread_checkpoint_is_exported_again_and_its_old_figures_are_another_models(hub, tiny, fault):
    identity = as_released()  # what the release made of the checkpoint below
    if fault == "head":
        right = tiny_llama(tiny.folder)
        edit_json(tiny.folder / "config.json", tie_word_embeddings=True)
    else:
        tiny_llama(tiny.folder, tie_word_embeddings=True, shards=2)
        right = tiny_llama(tiny.folder, tie_word_embeddings=True, seed=1)
    model, steps = start(precision="int8")
    assert steps == {"Looking", "Exporting", "Quantising"}
    assert model.identity != identity
    assert_runs_right(right, start()[0])


def test_an_export_that_passed_over_a_tensor_is_refused(hub, tiny):
    as_released()
    edit_weights(tiny, {"model.layers.0.self_attn.q_norm.weight": np.ones(16, np.float32)})
    with pytest.raises(InputError, match="q_norm"):
        start()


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
