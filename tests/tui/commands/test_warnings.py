"""Input that gives a right figure for the wrong question gets a warning, and the same result and status."""

import io
import json
import sys

import pytest

from tokenwalk.tui.main import main


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        (["score", "cat", "--after", "Once"], '"cat" has no leading space'),
        (["score", "cat", "--after", "Once: "], "ends in a space"),
        (["diff", "Once ", "Once"], "ends in a space"),
        *(([command, "Once "], "ends in a space") for command in ("next", "complete", "search", "odds")),
        (["complete", "Once", "--stop", "\\n"], "in a shell, write $'\\n'"),
        (["odds", "Once", "--stop", "a\\t", "--n", 1], "in a shell, write $'\\t'"),
    ],
)
def test_a_doubtful_space_or_stop_is_pointed_out(shell, arguments, warning):
    status, out, err = shell(*arguments, "--json")
    assert status == 0 and json.loads(out) and err.count(warning) == 1


@pytest.mark.parametrize("arguments", [["score", " cat", "--after", "Once"], ["score", ",", "--after", "Once"]])
def test_right_spacing_gets_no_warning(shell, arguments):
    assert shell(*arguments).err == ""


def test_a_file_of_lines_is_warned_of_once(shell):
    status, out, err = shell("score", "--jsonl", "-", stdin=b'{"text": "cat", "after": "Once"}\n' * 3)
    assert (status, out.count("\n"), err.count("leading space")) == (0, 3, 1)


def test_a_template_s_last_line_end_is_not_dropped_in_silence(shell):
    data = b"<|endoftext|>assistant\n"
    assert "--verbatim" in shell("next", "-", "--special", stdin=data).err
    assert shell("next", "-", "--special", "--verbatim", stdin=data).err == shell("next", "-", stdin=data).err == ""


@pytest.mark.parametrize(
    ("arguments", "data", "hint"),
    [
        (["score", "--file", "a.csv"], "item,sentence\n1,The cat\n2,The dog\n", "surprisal"),
        (["next", "--file", "a.json"], '[{"role": "user", "content": "Hi"}]', "--messages"),
        (["score", "--jsonl", "a.json"], '[\n{"text": "The cat"}\n]', "surprisal"),
    ],
)
def test_a_file_that_is_for_another_command_or_flag_gets_its_name(shell, tmp_path, monkeypatch, arguments, data, hint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / arguments[-1]).write_text(data)
    assert hint in shell(*arguments).err


def test_the_json_of_many_walks_is_written_as_they_end(shell, monkeypatch):
    passes_before = []

    class Watched(io.BytesIO):
        def write(self, data):
            passes_before.append(len(shell.models["gpt2"].asked))
            return super().write(data)

    monkeypatch.setattr("tokenwalk.engine.jobs.complete._HELD", 1000)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(out := Watched()))
    assert main(["complete", "Once", "--n", "100", "--max-tokens", "3", "--logprobs", "5", "--json"]) == 0
    assert len(json.loads(out.getvalue())["choices"]) == 100 and len(set(passes_before)) > 10


def test_one_token_is_singular_and_a_vanishing_chance_is_a_logprob(shell):
    assert "over 1 token;" in shell("score", " a", "--after", "Once").out
    assert "e^-" in shell("rank", "Once", " a", " " + "\x01" * 60).out


def test_several_words_open_the_app_and_one_is_a_mistyped_command(shell):
    assert "needs a terminal" in shell.refusal("Once upon a time")
    assert "invalid choice" in shell.refusal("nxet")
