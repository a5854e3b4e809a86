import json
from datetime import datetime

import pytest

from tests.engine.trees import rich_tree
from tests.support.table_model import TableModel
from tokenwalk.engine.storage.autosave import save_new
from tokenwalk.engine.storage.library import Library

LOOM = {"root": {"text": "Once upon a", "children": [{"text": " time"}, {"text": " cat"}]}}


@pytest.fixture
def loom(tmp_path):
    (tmp_path / "loom.json").write_text(json.dumps(LOOM))
    return tmp_path / "loom.json"


def test_imported_trees_are_listed_newest_first(shell, loom):
    assert shell.json("trees") == {"trees": []}
    assert shell.json("import", loom) == {"name": "once-upon-a", "nodes": 5}
    assert shell("import", loom, "--tree", "mine").out == "Saved 5 nodes as mine\n"
    trees = shell.json("trees")["trees"]
    assert [(each["name"], each["model"], each["nodes"]) for each in trees] == [
        ("mine", "gpt2", 5),
        ("once-upon-a", "gpt2", 5),
    ]
    assert datetime.fromisoformat(trees[0]["updated"]) > datetime.fromisoformat(trees[1]["updated"])
    assert shell("export", "mine", "--format", "text").out == "Once upon a time\n"


def test_export_and_import_round_trip_without_any_model(shell, tmp_path):
    shell.models.clear()
    save_new(Library(), rich_tree(), "first")
    assert shell.json("export", "first", "-o", tmp_path / "out.json")["format"] == "json"
    shell.json("import", tmp_path / "out.json", "--tree", "second")
    assert shell("export", "second").out == (tmp_path / "out.json").read_text()


def test_an_export_replaces_a_file_only_with_force(shell, loom):
    shell.json("import", loom, "--tree", "mine")
    assert "--force" in shell.refusal("export", "mine", "-o", loom)
    assert json.loads(loom.read_text()) == LOOM
    shell.json("export", "mine", "-o", loom, "--force", "--format", "text")
    assert loom.read_text() == "Once upon a time\n"


def test_a_refused_import_changes_nothing(shell, loom):
    shell.json("import", loom, "--tree", "mine")
    before = Library().path("mine").read_bytes()
    assert "already" in shell.refusal("import", loom, "--tree", "mine")
    loom.write_text('{"root": {"text": "a", "children": [{}]}}')
    assert "root.children[0].text is missing" in shell.refusal("import", loom)
    assert [path.read_bytes() for path in Library().folder.glob("*.sqlite*")] == [before]


def test_a_damaged_tree_is_named_and_hides_no_other(shell, loom):
    shell.json("import", loom, "--tree", "sound")
    Library().path("broken").write_text("rubbish")
    status, out, err = shell("trees")
    assert status == 0 and "sound" in out and "broken.sqlite is damaged" in err
    assert "broken.sqlite" in shell.refusal("export", "broken", status=1)
    assert "no tree named 'absent'" in shell.refusal("export", "absent")


def test_the_page_has_alternatives_from_the_trees_own_model_and_no_other(shell):
    save_new(Library(), rich_tree(), "mine")
    shell.models["table"] = TableModel()
    own, other = shell("export", "mine", "--format", "html"), shell("export", "mine", "--format=html", "--model=gpt2")
    assert (own.status, own.err, other.status) == (0, "", 0)
    assert "only the alternatives that are in the tree" in other.err
    assert own.out.count("%  ") > 2 * other.out.count("%  ")
