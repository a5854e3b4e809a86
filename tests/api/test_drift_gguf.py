"""`diff` on real quantised files: against llama.cpp's own KL, and the case that the manual follows."""

import math
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import tokenwalk
from tests.support.gguf_writer import smollm2_gguf
from tests.support.llama_server import llama_program

pytestmark = pytest.mark.gguf
ROOT = Path(__file__).parents[2]
CONTEXT, CHUNKS = 128, 2
NUMBER = re.compile(r"(?<![\w.])[-+]?\d+(?:\.\d+)?(?:e-\d+)?")


def llama_perplexity(model, base, *options):
    command = [llama_program("llama-perplexity"), "-m", model, "--kl-divergence-base", base, "-t", 1, "-c", CONTEXT]
    command += ["-b", CONTEXT, "--chunks", CHUNKS, "--no-warmup", *options]
    run = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
    return run.stdout + run.stderr


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """llama-perplexity's file of the f32 model's distributions."""
    path = tmp_path_factory.mktemp("kl") / "base.kld"
    llama_perplexity(smollm2_gguf("f32"), path, "-f", ROOT / "tests" / "models" / "prose.txt")
    return path


@pytest.mark.parametrize(("kind", "margin"), [("Q8_0", 0.2), ("Q4_0", 0.1)])
def test_the_mean_kl_is_close_to_llama_perplexity_s(base, kind, margin):
    """The two programs batch differently, which changes the rounding. That shows in a drift as small as Q8_0's."""
    printed = llama_perplexity(smollm2_gguf(kind), base, "--kl-divergence")
    nats, agreeing = (float(re.search(rf"{name}: +([\d.]+)", printed)[1]) for name in ("Mean +KLD", "Same top p"))

    # The file has an 8-byte mark, three sizes and then the tokens. Those after the middle of each chunk are scored.
    chunks = np.fromfile(base, np.int32, CONTEXT * CHUNKS, offset=20).reshape(CHUNKS, CONTEXT).tolist()
    model, first = tokenwalk.load(smollm2_gguf("f32"), threads=1), CONTEXT // 2 + 1
    tokens = []
    for ids in chunks:
        reply = b"".join(each.bytes for each in model.tokens(ids=ids[first:]).tokens).decode()
        result = model.diff(reply, ids=ids[:first], along=True, verbatim=True, model_b=smollm2_gguf(kind), max_tokens=1)
        assert [each.id for each in result.cases[0].tokens] == ids[first:]
        tokens += result.cases[0].tokens
    ours, same_top = np.mean([each.kl_bits for each in tokens]), np.mean([each.top_a == each.top_b for each in tokens])
    print(f"{kind}: {ours:.5f} bits and {same_top:.1%}; llama-perplexity {nats / math.log(2):.5f} and {agreeing}%")
    assert ours * math.log(2) == approx(nats, rel=margin) and 100 * same_top == approx(agreeing, abs=4)


def examples():
    page = (ROOT / "docs" / "shipping.md").read_text("utf-8")
    cases = re.search(r'CASES="(.*)"', page)[1]
    for command, output in re.findall(r"^\$ tokenwalk (.*)\n((?:[^$`].*\n|\n)*)", page, re.M):
        yield pytest.param(shlex.split(command.replace("$CASES", cases)), output, id=command)


def alike(printed, shown):
    """Quantised kernels round differently on other processors, so a figure may be off by a fifth, or be tiny."""
    if NUMBER.sub("#", printed).split() != NUMBER.sub("#", shown).split():
        return False
    return list(map(float, NUMBER.findall(printed))) == approx(list(map(float, NUMBER.findall(shown))), 0.2, 0.02)


@pytest.mark.parametrize(("arguments", "output"), list(examples()))
def test_the_manual_s_case_prints_what_the_page_shows(shell, tmp_path, monkeypatch, arguments, output):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "docs" / "examples", ".", dirs_exist_ok=True)
    for kind in set(re.findall(r"(\w+)\.gguf", " ".join(arguments))):
        Path(f"{kind}.gguf").symlink_to(smollm2_gguf(kind))
    status, printed, errors = shell(*arguments, "--threads", 1)
    assert status == 0, errors
    lines = iter(printed.splitlines())
    for shown in output.splitlines():
        assert shown == "…" or any(alike(line, shown) for line in lines), f"{shown}\n is not in\n{printed}"
