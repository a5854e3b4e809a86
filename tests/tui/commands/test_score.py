import json
import math
import tracemalloc
import weakref

import pytest
from pytest import approx

from tests.support.table_model import chat_model
from tokenwalk.engine.inference.predictor import READ_ROWS


def test_score_agrees_with_transformers(real):
    result = real.json("score", "Once upon a time, there was a purple dragon.", "--top-k", 200, "--top-p", 0.5)
    assert (result["logprob"], result["perplexity"]) == approx((-32.13752, 24.87224), abs=5e-3)
    assert [(each["offset"], each["logprob"], each["rank"], each["removed_by"]) for each in result["tokens"][:3]] == [
        (0, None, None, None),
        (4, approx(-8.053286, abs=1e-3), 286, "top-k"),
        (9, approx(-0.9378449, abs=1e-3), 1, None),
    ]


def test_after_a_prompt_the_text_is_tokenised_apart_and_wholly_scored(real):
    tokens = real.json("score", "\nb", "--after", "a\n")["tokens"]
    assert [(each["id"], each["offset"]) for each in tokens] == [(198, 0), (65, 1)]
    assert real.json("score", " time", "--after", "Once upon a")["logprob"] == approx(-1.733679, abs=1e-3)
    assert real.json("score", "The", "--after", "")["logprob"] == approx(-3.2781, abs=1e-3)


def test_a_text_with_nothing_to_score_has_no_perplexity(shell):
    for text in ("", "a"):
        result = shell.json("score", text)
        assert (result["logprob"], result["perplexity"], len(result["tokens"])) == (None, None, len(text))
        assert "over 0 tokens" in shell("score", text).out


def test_a_long_text_holds_only_a_batch_of_distributions(shell):
    model, alive, most = shell.models["gpt2"], weakref.WeakValueDictionary(), []
    logits = model.logits

    def counted(ids):
        alive[len(most)] = row = logits(ids)
        most.append(len(alive))
        return row

    model.logits = counted
    assert len(shell.json("score", "x" * 6 * READ_ROWS)["tokens"]) == 6 * READ_ROWS
    assert max(most) <= READ_ROWS + 1


def test_each_line_of_a_file_scores_as_it_would_alone_in_few_passes(shell):
    records = [{"text": "x" * (n % 4)} | ({"after": f"{n}"} if n % 3 else {}) for n in range(70)]
    status, out, _ = shell("score", "--jsonl", "-", stdin="\r\n".join(map(json.dumps, records)).encode("utf-16"))
    assert (status, len(shell.models["gpt2"].asked)) == (0, 2)
    alone = [shell.json("score", r["text"], *(["--after", r["after"]] if "after" in r else [])) for r in records]
    assert list(map(json.loads, out.splitlines())) == alone


def test_a_bad_line_gives_an_error_in_its_place_and_status_2(shell):
    bad = ["{", "[]", '{"text": 1}', '{"text": "a", "after": 1}', '{"text": "\\ud800"}', "[" * 200_000]
    lines = ['{"text": "a\u2028b"}', *bad, "", '{"text": "ab"}', ""]
    status, out, err = shell("score", "--jsonl", "-", stdin="\n".join(lines).encode())
    first, *errors, last = map(json.loads, out.splitlines())
    assert [each["error"][:6] for each in errors] == [f"line {number}" for number in range(2, 8)]
    assert (len(first["tokens"]), len(last["tokens"]), status) == (5, 2, 2)
    assert "6 of 8 lines could not be scored; line 2 is not JSON" in err


def test_a_summary_has_bits_per_byte_of_the_scored_tokens_and_no_rows(shell):
    whole = shell.json("score", "Once upon é")
    assert (whole["scored_tokens"], whole["bits_per_byte"]) == (4, approx(-whole["logprob"] / math.log(2) / 8))
    summary = {key: value for key, value in whole.items() if key != "tokens"}
    assert shell.json("score", "Once upon é", "--summary") == summary
    assert shell.json("score", "--jsonl", "-", "--summary", stdin='{"text": "Once upon é"}'.encode()) == summary
    line = shell("score", "Once upon é", "--summary").out
    assert f"; {whole['bits_per_byte']:.3f} bits per byte; the first token is not counted" in line and "--bos" in line
    assert "not counted" not in shell("score", "Once upon é", "--bos").out


def test_a_window_is_reported_and_moves_by_the_stride(shell):
    text = "".join(chr(48 + n) for n in range(70))
    assert shell("score", text[:65]).err == ""
    assert "moves by 32, and each later token is predicted from at least 33" in shell("score", text[:66]).err
    last = shell.json("score", text, "--stride", 1)["tokens"][-1]
    assert last["logprob"] == shell.json("score", text[-1], "--after", text[-65:-1])["logprob"]
    assert last["logprob"] != shell.json("score", text)["tokens"][-1]["logprob"]


def test_a_table_is_pointed_to_surprisal(shell, tmp_path):
    for name, text, hinted in [("s.csv", "a\nb", True), ("s", "id;text\n1;a", True), ("s.txt", "So, a\nb, c", False)]:
        (tmp_path / name).write_text(text)
        status, _, err = shell("score", "--file", tmp_path / name)
        assert (status, "`surprisal`" in err) == (2 if hinted else 0, hinted)
    assert "this is a JSON list" in shell("score", "--jsonl", "-", stdin=b'[\n{"text": "a"}\n]').err
    assert "surprisal --column" in shell("score", "--jsonl", "-", stdin=b'{"sentence_good": "a"}').err


@pytest.mark.parametrize("command", [("score", "--jsonl"), ("surprisal",)])
def test_a_file_past_the_limit_is_refused_unread(shell, tmp_path, command):
    with (tmp_path / "s.jsonl").open("wb") as file:
        file.truncate(100_000_001)
    tracemalloc.start()
    message, most = shell.refusal(*command, tmp_path / "s.jsonl"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "over the limit of 100 MB" in message and most < 20_000_000


@pytest.mark.parametrize("key", ["after", "After", "prompt", "context", "input"])
def test_a_line_s_prompt_has_any_usual_name(real, key):
    line = json.dumps({key: "Once upon a", "text": " time"}).encode()
    assert real.json("score", "--jsonl", "-", stdin=line)["logprob"] == approx(-1.7337, abs=1e-3)


def test_a_line_may_follow_a_conversation_but_not_two_prompts(shell):
    shell.models["gpt2"], turns = chat_model(), [{"role": "user", "content": "The cat"}]
    line = json.dumps({"messages": turns, "text": " dog"}).encode()
    alone = shell.json("score", " dog", "--messages", "-", stdin=json.dumps(turns).encode())
    assert shell.json("score", "--jsonl", "-", stdin=line) == alone
    assert (
        'has both "prompt" and "context"'
        in shell("score", "--jsonl", "-", stdin=b'{"text":"a","context":"b","prompt":"c"}').err
    )


def test_a_conversation_or_a_table_is_one_text_only_if_that_is_asked_for(shell, tmp_path):
    for name, text, way in (
        ("a.json", '[{"role": "user", "content": "a"}]', "--messages"),
        ("a.csv", "a,b\n1,2", "surprisal"),
    ):
        (tmp_path / name).write_text(text)
        assert way in shell.refusal("score", "--file", tmp_path / name)
        assert shell.json("score", "--file", tmp_path / name, "--verbatim") == shell.json("score", text)
