import re
import shlex
from pathlib import Path

import pytest

import tokenwalk
from tests.engine.test_pictures import texts
from tests.engine.trees import rich_tree
from tokenwalk.engine.storage.formats.files import render


def test_each_command_writes_the_picture_that_python_gives(shell, tmp_path):
    model, path = tokenwalk.load("gpt2"), tmp_path / "a.svg"
    assert shell("next", "Once", "--top", 3, "--vary", "temperature=0.5,2", "-o", path).status == 0
    assert path.read_text() == model.next("Once", top=3, vary={"temperature": [0.5, 2]}).to_svg()
    assert "--force" in shell.refusal("score", "Once upon", "-o", path)
    assert shell.json("score", "Once upon", "-o", path, "--force") == model.score("Once upon").to_dict()
    assert path.read_text() == model.score("Once upon").to_svg()
    (tmp_path / "tree.json").write_text(render(rich_tree(), "tree", "json"))
    name = shell.json("import", tmp_path / "tree.json")["name"]
    assert shell("export", name, "-o", path, "--force").status == 0
    assert path.read_text() == shell("export", name, "--format", "svg").out == tokenwalk.open_tree(name).to_svg()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("next", "a", "-o", "a.png"), "cannot be written as .png"),
        (("next", "a", "--vary", "top-k=1,2"), "needs -o"),
        (("next", "a", "-o", "-", "--json"), "not both"),
        (("next", "a", "-o", "-", "--vary", "top-k=1,2,3,4", "--vary", "seed=1,2,3,4"), "a picture holds 15"),
        (("next", "a", "-o", "-", "--layers", "--vary", "top-k=1,2"), "without --vary"),
        (("score", "a", "-o", "-", "--summary"), "without --summary"),
    ],
)
def test_a_picture_that_cannot_be_made_is_refused(shell, arguments, cause):
    assert cause in shell.refusal(*arguments)


def test_the_picture_in_the_docs_is_what_its_command_draws(shell):
    docs = Path(__file__).parents[3] / "docs" / "reference"
    command = re.search(r"^tokenwalk (next .*) bars.svg$", (docs / "pictures.md").read_text("utf-8"), re.M)[1]
    assert shell(*shlex.split(command), "-").out == (docs / "bars.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "note"),
    [
        ("--vary xtc-probability=0.5,1 --xtc-threshold 0.2", "In every setting: xtc-threshold 0.2."),
        ("--vary dry-multiplier=1,2 --top-k 3", "In every setting: top-k 3. Order: dry, top-k."),
        ("--vary preset=llama.cpp,vllm --top-k 3 --temperature 2", "In every setting: temperature 2, top-k 3."),
    ],
)
def test_the_note_holds_only_what_is_true_of_every_panel(shell, flags, note):
    picture = shell("next", "Aurore likes eating", "--model", "toy", *flags.split(), "-o", "-").out
    assert " ".join(texts(picture)).partition("Model: ")[2].partition(". ")[2].startswith(note)
    assert ("Order" in picture) == ("Order" in note)


def test_the_layers_are_drawn_with_the_figures_of_their_table(real):
    flags = "next", "The Eiffel Tower is in the city of", "--layers", "--top", 2
    drawn, last_rows = texts(real(*flags, "-o", "-").out), real(*flags).out.splitlines()[-3:-1]
    assert {"·Paris", "·London", "·Rome", "12"} <= set(drawn) and "13" not in drawn
    figures = re.findall(r"[\d.]+%", " ".join(last_rows))
    assert len(figures) == 6 and [text for text in drawn if text.endswith("%")][-6:] == figures
