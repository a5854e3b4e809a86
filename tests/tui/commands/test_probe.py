import math

from pytest import approx

from tests.support.table_model import TableModel, vocabulary_of


def test_rank_agrees_with_transformers(real):
    results = real.json("rank", "Aurore likes eating", " bread", " cheese", " snails", " ice cream")["results"]
    assert [each["text"] for each in results] == [" cheese", " ice cream", " bread", " snails"]
    assert [each["logprob"] for each in results] == approx([-6.064781, -6.250216, -6.813862, -8.47694], abs=1e-3)
    assert [each["share"] for each in results] == approx([0.4178566, 0.3471315, 0.197563, 0.03744897], abs=1e-3)
    assert results[1]["token_ids"] == [4771, 8566]


def test_a_phrase_without_its_space_gets_a_hint(shell):
    _, out, err = shell("rank", "Once", " upon", "cat")
    assert '"cat" has no leading space' in err and "upon" not in err
    assert out.splitlines()[1].endswith('" upon"')
    assert "cannot be empty" in shell.refusal("rank", "Once", "")


def test_with_ids_or_a_file_every_argument_is_a_phrase(shell):
    expected = shell.json("rank", "Once", " a", " the")
    assert shell.json("rank", "--ids", 256, " a", " the") == expected
    assert shell.json("rank", "--file", "-", " a", " the", stdin=b"Once\n") == expected


def test_diff_gives_the_divergence_and_the_movers_of_the_two_distributions(shell):
    a, b = (
        {each["id"]: each["logprob"] for each in shell.json("next", *arguments, "--top", 0)["candidates"]}
        for arguments in (["x"], ["y", "--model", "distilgpt2"])
    )
    result = shell.json("diff", "x", "y", "--model-b", "distilgpt2", "--top", 4)
    assert result["kl_bits"] == approx(sum(math.exp(a[t]) * (a[t] - b[t]) for t in a) / math.log(2))
    movers = sorted(a, key=lambda t: -abs(math.exp(a[t]) - math.exp(b[t])))[:4]
    assert [(c["id"], c["logprob_a"], c["logprob_b"]) for c in result["candidates"]] == [
        (t, a[t], b[t]) for t in movers
    ]
    assert (result["model"], result["model_b"]) == ("gpt2", "distilgpt2")
    assert shell("diff", "x", "x").out.endswith("KL(A||B) 0.000 bits\n")


def test_diff_refuses_two_vocabularies(shell):
    shell.models["distilgpt2"] = TableModel(vocabulary_of([b"x", b"."]))
    assert "different vocabularies" in shell.refusal("diff", "x", "x", "--model-b", "distilgpt2")
