"""The int8 copy that drafts: it is built out of the walk's way, and no fault of its own ends a walk."""

import subprocess
import sys
import time

import numpy as np
import pytest

from tests.support.drafts import prepare_drafts
from tests.support.tiny_models import tiny_gpt2
from tokenwalk.models.files.cache import Entry
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.model import Query, Stop

ORDER_AND_LEAVE = """
import os, sys
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.onnx import local
local._WORTH_DRAFTING = 0
load_model(Choice(sys.argv[1])).prepare_drafts(build=True)
sys.stdin.read()
os._exit("onnx" in sys.modules)
"""


@pytest.fixture
def model(tmp_path, cache, monkeypatch):
    monkeypatch.setattr("tokenwalk.models.onnx.local._WORTH_DRAFTING", 0)
    return load_model(Choice(tiny_gpt2(tmp_path / "tiny").name))


def drafted(model):
    model.predict([Query((1, 2, 3))], Stop())
    return model.draft((1, 2, 3), 4, lambda logits: int(logits.argmax()), Stop())


def soon(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_copy_is_built_and_then_drafts(model):
    assert drafted(model) == []
    prepare_drafts(model)
    assert len(drafted(model)) == 4


def test_another_process_builds_it_and_finishes_after_ours_has_gone(model):
    entry = Entry(model.identity.name)
    with subprocess.Popen([sys.executable, "-c", ORDER_AND_LEAVE, entry.name], stdin=subprocess.PIPE) as program:
        soon(lambda: any(entry.folder.glob("int8*")))
    assert program.returncode == 0
    soon(lambda: entry.facts("int8", None))
    assert not (entry.folder / "int8.draft").exists()


def test_a_copy_that_cannot_be_built_leaves_the_model_working(model):
    (Entry(model.identity.name).folder / "int8.draft").touch()  # a file, where its folder must go
    prepare_drafts(model)
    assert not model.can_draft
    assert drafted(model) == []


def test_a_copy_that_fails_stops_drafting(model, monkeypatch):
    prepare_drafts(model)
    monkeypatch.setattr(model._rough, "run", lambda *_: [np.full((1, 5), np.nan, np.float32)])
    assert drafted(model) == []
    assert not model.can_draft
