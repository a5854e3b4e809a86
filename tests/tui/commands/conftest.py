import io
import json
import sys
from typing import NamedTuple

import pytest

from tests.support.table_model import TableModel
from tokenwalk.models.load import load_model
from tokenwalk.tui.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


class Shell:
    """Runs commands in this process. `models` holds what each `--model` means, and any other is really loaded."""

    def __init__(self, capsys, monkeypatch, models):
        self.capsys, self.monkeypatch, self.models = capsys, monkeypatch, models

    def load(self, choice, progress):
        return self.models.get(choice.name) or load_model(choice, progress)

    def __call__(self, *arguments, stdin=b""):
        self.monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return Result(main(list(map(str, arguments))), *self.capsys.readouterr())

    def json(self, command, *arguments, stdin=b""):
        status, out, err = self(command, "--json", *arguments, stdin=stdin)
        assert status == 0, err
        return json.loads(out, parse_constant=_refuse)

    def refusal(self, *arguments, status=2, stdin=b""):
        """The one line that a failing command prints."""
        result = self(*arguments, stdin=stdin)
        assert (result.status, result.out, result.err.count("\n")) == (status, "", 1), result
        return result.err


@pytest.fixture
def shell(capsys, monkeypatch):
    """The default model is a table model."""
    shell = Shell(capsys, monkeypatch, {"gpt2": TableModel(name="gpt2"), "distilgpt2": TableModel(name="distilgpt2")})
    monkeypatch.setenv("TOKENWALK_DEBUG", "1")
    for module in ("engine.runner.handle", "tui.commands.trees"):
        monkeypatch.setattr(f"tokenwalk.{module}.load_model", shell.load)
        monkeypatch.setattr(f"tokenwalk.{module}.load_vocabulary", lambda *a: shell.load(*a).vocabulary)
    return shell


@pytest.fixture
def real(shell, gpt2):
    """The default model is GPT-2."""
    shell.models["gpt2"] = gpt2
    return shell
