import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.engine.traces import distribution_of, logits_of
from tests.support.table_model import TableModel
from tokenwalk.engine.sampling.keywords import sampler_from
from tokenwalk.engine.sampling.plugins import stage
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text, Trace, usable
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.tui.commands.parser import build

FOOD = distribution_of(logits_of(0.5, 0.3, 0.15, 0.05))


def traced(own, **keywords):
    return Trace(FOOD, sampler_from({"stages": [own], **keywords}), Text((2, 1), 1))


@stage(amount=(0, 10))
def echo_last(logits, context, amount=0.0, back: int = 1):
    logits[context.ids[-back]] += amount
    return logits


def test_a_stage_has_its_parameters_its_context_and_its_column():
    trace = traced(echo_last, echo_last=2, echo_last_back=2, top_k=3)
    assert [column.title for column in trace.columns] == ["model", "top-k 3", "echo-last 2 back 2"]
    assert (trace.final.values - trace.columns[1].values).tolist() == [0, 0, 2]
    assert trace.sampler.flags() == "--top-k 3 --echo-last 2 --echo-last-back 2 --seed 0"
    assert traced(echo_last, echo_last=2, top_k=3, order="echo_last,top_k").sampler.active == ["echo-last", "top-k"]
    with pytest.raises(InputError, match=r"^echo_last must be a number from 0 to 10"):
        traced(echo_last, echo_last=11)


def test_a_stage_that_is_off_leaves_nothing_in_the_saved_form():
    assert traced(echo_last, echo_last=2).sampler.without("echo-last").saved() == {"seed": 0}


def test_a_stage_cannot_bring_a_token_back():
    @stage
    def flat(logits, on=0):
        return np.zeros(len(logits))

    assert traced(flat, flat=1, top_k=2).final.tokens.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda logits: 1 / 0, "raised ZeroDivisionError"),
        (lambda logits: logits * np.nan, "returned NaN"),
        (lambda logits: logits + np.inf, "returned infinity"),
        (lambda logits: logits[:2], r"returned float64 of shape \(2,\), not 4 logits"),
        (lambda logits: logits > 0, "returned bool"),
        (lambda logits: logits.fill(0), "returned object"),
    ],
)
def test_a_stage_that_fails_is_an_error_every_time(result, message):
    @stage
    def broken(logits, on=0):
        return result(logits)

    sampler = sampler_from({"stages": [broken], "broken": 1})
    for _ in range(2):
        with pytest.raises(TokenwalkError, match=f"the stage broken {message}"):
            Trace(FOOD, sampler, Text((), 0))
    left, (notice,) = usable(sampler, TableModel())
    assert left.active == []
    assert notice.startswith("The stage broken") and notice.endswith("so it is switched off.")


def test_a_function_that_cannot_be_a_stage_is_refused():
    def bare(logits, cutoff): ...
    def top_p(logits, mass=1.0): ...

    with pytest.raises(InputError, match="each with a default"):
        stage(bare)
    with pytest.raises(InputError, match="has no parameter p"):
        stage(p=(0, 1))(top_p)
    with pytest.raises(InputError, match="needs another name"):
        Sampler().with_stages([stage(top_p)])


@pytest.mark.parametrize("command", ["explore", "next", "score", "complete", "odds", "blame", "why", "settings"])
def test_a_stage_cannot_take_the_name_of_a_command_s_option(command):
    """Two flags of one name would stop the command from starting."""
    grammar = build(command)[1][command]
    for name in {action.dest for action in grammar._actions} | set(grammar._defaults):

        def own(logits, amount=0): ...

        own.__name__ = name
        with pytest.raises(InputError, match="needs another name"):
            Sampler().with_stages([stage(own)])


@pytest.mark.slow
def test_the_tutorial_installs_and_runs(tmp_path, program, gpt2):
    page = (Path(__file__).parents[2] / "docs/reference/own-stage.md").read_text("utf-8")
    module, trial, project, command = re.findall(r"```\w*\n(.*?)```", page, re.S)
    (tmp_path / "epsilon_stage.py").write_text(module)
    (tmp_path / "pyproject.toml").write_text(project)

    def run(*words, **options):
        return subprocess.run(words, capture_output=True, text=True, check=True, **options).stdout

    assert run(sys.executable, "-c", trial, cwd=tmp_path) == "3\n"
    run(sys.executable, "-m", "pip", "install", "--target", str(tmp_path / "site"), str(tmp_path))
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    step = json.loads(run(program, *shlex.split(command)[1:], "--json", env=environment))
    assert [each["removed_by"] for each in step["candidates"][:4]] == [None, None, None, "epsilon"]
