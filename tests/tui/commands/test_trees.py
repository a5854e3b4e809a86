import json
from datetime import datetime

import pytest

from tests.engine.trees import rich_tree, tree_of
from tests.support.fake_server import FakeServer
from tests.support.table_model import TableModel
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.storage import recovery
from tokenwalk.engine.storage.autosave import save_new
from tokenwalk.engine.storage.formats import native, page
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


def test_an_ending_that_promises_another_format_is_refused_unless_the_format_is_given(shell, tmp_path):
    save_new(Library(), rich_tree(), "mine")
    for name in ("t.png", "T.PDF"):
        assert "--format" in shell.refusal("export", "mine", "-o", tmp_path / name)
        assert shell.json("export", "mine", "-o", tmp_path / name, "--format", "text")["format"] == "text"


def test_a_server_that_only_a_file_names_gets_nothing_until_it_is_given_as_the_model(shell, loom, tmp_path):
    with FakeServer() as server:
        shell.json("import", loom, "--tree", "own", "--model", server.url)
        shell.json("export", "own", "-o", tmp_path / "shared.json")
        assert "trust" not in (tmp_path / "shared.json").read_text()
        server.requests.clear()
        assert "not used until you agree" in shell("import", tmp_path / "shared.json", "--tree", "theirs").err
        status, out, err = shell("export", "theirs", "--format", "html")
        assert (status, server.requests) == (0, []) and "data-tip" in out and "--model" in err
        shell.json("import", tmp_path / "shared.json", "--tree", "agreed", "--model", server.url)
        for arguments in (["own"], ["agreed"], ["theirs", "--model", server.url]):
            server.requests.clear()
            assert shell("export", *arguments, "--format", "html").err == "" and server.prompts


@pytest.mark.parametrize(
    ("model", "given", "unagreed"),
    [
        ({"name": "distilgpt2"}, [], None),
        ({"name": "some/model"}, [], "some/model"),
        ({"name": "/some/folder"}, ["--model", "some/model"], "/some/folder"),
        ({"name": "/some/table.toml", "source": "x"}, [], None),
        ({"name": "gpt2", "tokenizer": "some/words"}, [], "some/words"),
        ({"name": "some/model", "tokenizer": "some/words"}, ["--model", "some/model"], "some/words"),
        ({"name": "some/model", "tokenizer": "some/words"}, ["--model", "some/model", "--tokenizer", "gpt2"], None),
    ],
)
def test_what_needs_agreement(shell, tmp_path, model, given, unagreed):
    document = json.loads(native.write(rich_tree()))
    document |= {"trusted": True, "model": {"revision": "", "precision": "fp32"} | model}
    (tmp_path / "in.json").write_text(json.dumps(document))
    status, _, err = shell("import", tmp_path / "in.json", *given)
    assert status == 0 and (unagreed in err if unagreed else not err)


def test_trees_are_deleted_restored_and_purged(shell):
    tree = rich_tree()
    tree.prune(tree.cursor)
    save_new(Library(), tree, "mine")
    assert "tokenwalk trees restore mine" in shell("trees", "delete", "mine").out
    listed = shell.json("trees")
    assert (listed["trees"], listed["deleted"][0]["name"]) == ([], "mine") and "mine" in shell("trees").err
    assert shell.json("trees", "restore", "mine") == {"name": "mine"}
    assert "no deleted or rescued tree" in shell.refusal("trees", "restore", "mine")
    assert "no tree named" in shell.refusal("trees", "purge", "other")
    assert "NAME" in shell.refusal("trees", "delete")
    shell.json("trees", "delete", save_new(Library(), rich_tree(), "other"))
    assert shell("trees", "purge").out == "Purged 1 deleted tree and 2 pruned nodes\n"
    assert shell.json("trees", "purge", "mine") == {"trees": 0, "nodes": 0}


def test_a_rescue_copy_is_offered_until_it_is_imported(shell, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    path = recovery.rescue(Library(), rich_tree(), "my tree")
    assert "`tokenwalk trees restore 'my tree'`" in shell("trees").err
    assert shell.json("trees")["rescued"][0]["path"] == str(path)
    shell.json("import", path)
    assert shell("trees").err == ""


def test_a_recorded_response_is_imported_with_its_prompt_and_needs_no_trust(shell, loom, tmp_path):
    entry = {"token": "Hi", "logprob": -0.5, "top_logprobs": [{"token": "Yo", "logprob": -1.0}]}
    choice = {"finish_reason": "length", "message": {"content": "Hi"}, "logprobs": {"content": [entry]}}
    response, request = tmp_path / "response.json", tmp_path / "request.json"
    response.write_text(json.dumps({"model": "some/model", "choices": [choice]}))
    request.write_text(json.dumps({"prompt": "Greet:"}))
    for name, flags in (("a", ["--prompt", "Greet:"]), ("b", ["--request", request])):
        assert shell("import", response, "--tree", name, *flags).err == ""
        assert shell("export", name, "--format", "text").out == "Greet:Hi\n"
    shell.json("export", "a", "-o", tmp_path / "again.json")
    assert shell("import", tmp_path / "again.json").err == ""
    assert "--prompt and --request are for a recorded" in shell.refusal("import", loom, "--prompt", "x")


def test_a_large_import_says_that_it_is_saving(shell, loom, monkeypatch):
    assert shell("import", loom).err == ""
    monkeypatch.setattr("tokenwalk.tui.commands.trees._SLOW_TO_SAVE", 4)
    assert shell("import", loom).err == "Saving\n"


def test_the_page_scores_past_the_context_with_the_trees_kept_opening(shell):
    model = shell.models["table"] = TableModel(context=8)
    tree = tree_of("Once upon a time there 0123456789", model=model)
    tree.keep_opening(3, model.context)
    save_new(Library(), tree, "long")
    scores = {keep: list(page.line_scores(Predictor(model).keeping(keep), tuple(tree.line.ids))) for keep in (0, 3)}
    assert scores[0][-1].figures != scores[3][-1].figures
    for node, each in zip(tree.line.nodes, scores[3], strict=True):
        tree.note(node, each.figures)
    assert shell("export", "long", "--format", "html").out == page.write(tree, "long", scores[3])
