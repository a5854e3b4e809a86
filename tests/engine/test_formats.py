import json
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.engine.disks import full_disk
from tests.engine.trees import MODEL, empty_tree, leaves, rich_tree, state, tree_of
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import Passage, score
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.storage.formats import files, loom
from tokenwalk.engine.tree import navigation
from tokenwalk.engine.tree.transfer import carry
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.load import Choice

ODD_VALUES = [None, True, -1, 1.5, 10**30, float("nan"), "x", "\ud800", [], [[]], {}, {"x": 1}]


@pytest.fixture
def imported(tmp_path):
    def read(document):
        (tmp_path / "in.json").write_text(document if isinstance(document, str) else json.dumps(document))
        return files.import_tree(tmp_path / "in.json", Choice("table"), lambda: MODEL.vocabulary, pytest.fail)

    return read


def exported(tree, format):
    return files.render(tree, "name", format)


def test_our_json_round_trips_everything(imported):
    text = exported(rich_tree(), "json")
    assert json.loads(text, parse_constant=pytest.fail)["nodes"][5]["impossible"] is True
    assert state(imported(text)) == state(rich_tree())
    assert exported(imported(text), "json") == text


def test_text_is_the_current_branch_to_its_tip_without_the_final_end_of_text():
    tree = tree_of("Once", " upon", " a\n\x1b")
    tree.add(tree.cursor, MODEL.vocabulary.end, "drawn")
    tree.move(tree.root)
    assert exported(tree, "text") == "Once a\n\x1b\n"


def test_loom_has_one_node_for_each_stretch_of_text():
    tree = tree_of("Once upon", " a cat", " the")
    tree.set(tree.cursor, "bookmark", "here")
    marked = {"tags": ["bookmark"], "chapter_id": "chapter-5"}
    assert json.loads(exported(tree, "loom")) == {
        "root": {
            "id": "2",
            "text": "Once upon",
            "mutable": True,
            "children": [
                {"id": "4", "text": " a cat", "mutable": True, "children": []},
                {"id": "5", "text": " the", "mutable": True, "children": []} | marked,
            ],
        },
        "chapters": {"chapter-5": {"id": "chapter-5", "root_id": "5", "title": "here"}},
        "selected_node_id": "5",
    }


def bookmarks(tree):
    return {
        tree.spell(node.path()).decode(): node.bookmark for node in tree.root.subtree() if node.bookmark is not None
    }


@pytest.mark.parametrize("depth", [0, 1, 4])
def test_loom_round_trips_bookmarks_and_the_cursor(imported, depth):
    tree = tree_of("Once upon", " a cat", " the dog")
    for at, label in ((depth, "naïve"), (2, ""), (3, "two\nlines")):
        tree.set(tree.line.at(at), "bookmark", label)
    tree.move(tree.line.at(depth))
    again = imported(exported(tree, "loom"))
    assert (bookmarks(again), again.ids(), leaves(again)) == (bookmarks(tree), tree.ids(), leaves(tree))


def test_what_cannot_cross_to_or_from_loom_is_reported(tmp_path):
    children = [
        {"id": "b", "text": " a", "tags": ["bookmark", "archived"], "meta": {"p": float("nan")}},
        {"id": "c", "text": " the", "chapter_id": "k", "open": True},
        {"id": "d", "text": " cat", "bookmark": True, "chapter_id": ["lost"], "tags": 5},
    ]
    about = {"chapters": {"k": {"title": "Two"}}, "selected_node_id": "c", "summaries": {"s": 1}, "canonical": []}
    (tmp_path / "in.json").write_text(json.dumps({"root": {"text": "Once", "children": children}} | about))
    warnings = []
    tree = files.import_tree(tmp_path / "in.json", Choice("table"), lambda: MODEL.vocabulary, warnings.append)
    assert bookmarks(tree) == {"Once a": "", "Once the": "Two", "Once cat": ""}
    assert tree.spell(tree.cursor.path()) == b"Once the"
    assert [warning.partition("but not: ")[2] for warning in warnings] == ["summaries, meta, the tag archived"]
    assert files.caveats(tree, "loom", "") == [] and "scenes" in files.caveats(rich_tree(), "loom", "")[0]


@pytest.mark.parametrize(
    "texts",
    [("It", "’s", "…"), ("", "one", "two"), ("a", '"\\\n\0', "🙂", "🙃</b>")],
    ids=["split", "two roots", "odd"],
)
def test_loom_round_trips_the_text_of_every_branch(imported, texts):
    assert leaves(imported(exported(tree_of(*texts), "loom"))) == [texts[0] + branch for branch in texts[1:]]


NODE = {"id": "u", "text": "Once", "visited": True, "children": [{"text": " a"}, {"text": " the", "children": None}]}


@pytest.mark.parametrize("document", [{"root": NODE}, NODE, [NODE], {"root": {"text": "", "children": [NODE]}}])
def test_loom_is_read_in_each_of_its_shapes(imported, document):
    tree = imported(document)
    assert leaves(tree) == ["Once a", "Once the"]
    assert [node.origin for node in tree.cursor.path()] == ["prompt", "typed"]


def test_nothing_recurses_over_a_tree_that_forks_twenty_thousand_times(imported):
    tree = empty_tree()
    node = tree.root
    for _ in range(20_000):
        node, _ = tree.add(node, ord("a"), "typed"), tree.add(node, ord("b"), "typed")
    for again in (
        imported(exported(tree, "loom")),
        imported(exported(tree, "json")),
        carry(tree, MODEL.identity, MODEL.vocabulary),
    ):
        assert (again.size, again.line.ids) == (40_000, tree.line.ids)
    assert exported(tree, "html").count('class="row') == 40_000
    assert len(navigation.find(tree, "ab")) == 19_999


def deep(innermost):
    return '{"text": "a", "children": [' * 20_000 + innermost + "]}" * 20_000


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("", "not JSON.* line 1, column 1"),
        ('{"root":\n {"text": "a",}}', "not JSON.* line 2"),
        ("7", "neither a tokenwalk tree nor a Loom tree"),
        ("[]", "holds no text"),
        ({"root": None}, "root: expected object, got null"),
        (
            {"root": {"text": "a", "children": [{"text": "b"}, {"text": 5}]}},
            r"root.children\[1\].text: expected str, got int",
        ),
        ([{"text": "a", "children": {}}], r"\[0\].children: expected array"),
        ({"text": "a\ud83d"}, "node.text has half a character"),
        (deep("5"), r"node.children\[0\].* 19995 levels .*: expected object"),
        (deep("{,"), "not JSON.* 40,001 levels deep"),
        (deep('{"text": "b"}')[:-9], "not JSON"),
        ('{"text": ' + "[" * 200_000 + "]" * 200_000 + "}", "node.text: expected str"),
        ('{"format": "tokenwalk-tree",\n"version": 2,}', "trailing comma.*line 2"),
        ('{"format": "tokenwalk-tree", "nodes": [', "cut short"),
        ('{"format": "tokenwalk-tree", "nodes": ' + "[" * 200_000, "nested"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_malformed_file_is_refused_with_the_place(imported, document, message):
    with pytest.raises(InputError, match=f"cannot import .*in.json: .*{message}"):
        imported(document)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("version",), 4, "newer tokenwalk"),
        (("nodes", 3, "parent"), 7, r"nodes\[3\].parent is 7"),
        (("nodes", 3, "id"), 1, r"nodes\[3\].id must be"),
        (("nodes", 3, "token"), 9, r"nodes\[3\].token is 9"),
        (("nodes", 3, "logprob"), 0.5, r"nodes\[3\].logprob: expected float <= 0"),
        (("nodes", 3, "remembered"), 1, r"nodes\[3\].remembered is 1"),
        (("nodes", 3, "colour"), 1, r"nodes\[3\]: .*unknown field colour"),
        (("nodes", 3, "parent"), "x", r"nodes\[3\].parent: expected int"),
        (("nodes", 3, "scenes", 0, "sampler", "top-p"), 2, r"nodes\[3\].scenes\[0\].sampler: top-p"),
        (("model",), {}, "model.name is missing"),
        (("nodes", 4, "token"), 262, "id 3 has two children with the same token"),
        (("tokens", 1, "bytes"), [256], r"tokens\[1\].bytes"),
        (("samplers", 0, "top-p"), 2, r"samplers\[0\]: top-p"),
        (("cursor",), 99, "cursor is 99"),
    ],
)
def test_a_fault_in_our_json_is_named(imported, place, value, message):
    with pytest.raises(InputError, match=message):
        imported(changed(place, value))


def changed(place, value):
    document = target = json.loads(exported(rich_tree(), "json"))
    for key in place[:-1]:
        target = target[key]
    target[place[-1]] = value
    return document


def places_in(value, place=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else {0, len(value) - 1} & set(range(len(value))):
            yield (*place, key)
            yield from places_in(value[key], (*place, key))


def test_any_odd_value_anywhere_is_refused_or_gives_a_tree_that_exports(imported):
    refused = 0
    for place in places_in(json.loads(exported(rich_tree(), "json"))):
        for value in ODD_VALUES:
            try:
                tree = imported(changed(place, value))
            except InputError:
                refused += 1
            else:
                assert all(exported(tree, format).encode() for format in files.SUFFIXES)
    assert refused > 500


@pytest.mark.parametrize(("start", "limit"), [("", 100), ('{"format": "tokenwalk-tree"', 2_000)])
def test_a_file_over_the_limit_is_refused_unread(tmp_path, start, limit):
    with (tmp_path / "big.json").open("w") as file:
        file.write(start)
        file.truncate(limit * 1_000_000 + 1)
    with pytest.raises(InputError, match=f"over the limit of {limit:,} MB"):
        files.import_tree(tmp_path / "big.json", Choice("table"), pytest.fail, pytest.fail)


@pytest.mark.parametrize(
    ("limit", "document"),
    [
        ("MOST_TEXT", lambda size: {"text": "x" * size}),
        ("MOST_NODES", lambda size: [{"text": letter} for letter in "abcdef"[:size]]),
    ],
)
def test_a_loom_tree_over_a_limit_is_refused_and_exported_with_a_warning(imported, monkeypatch, limit, document):
    too_large = imported(document(6))
    monkeypatch.setattr(loom, limit, 5)
    assert imported(document(5)).size == 5
    with pytest.raises(InputError, match="it has over"):
        imported(document(6))
    assert "too large to be imported" in files.caveats(too_large, "loom", "")[0]


UNDER_A_CAP = """
import resource, sys
from tokenwalk.engine.storage.formats import files
resource.setrlimit(resource.RLIMIT_DATA, (500_000_000, 500_000_000))
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
try:
    files.import_tree(files.Path(sys.argv[1]), None, None, None)
except files.InputError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("start", "unit", "megabytes", "message"),
    [
        ("", "[", 90, "over 10,000,000 lists"),
        pytest.param("[", "[],", 90, "over 10,000,000 lists", marks=pytest.mark.slow),
        pytest.param("", "[", 9, "nested deeper", marks=pytest.mark.slow),
        pytest.param("", '{"a":', 45, "nested deeper", marks=pytest.mark.slow),
        pytest.param('{"format": "tokenwalk-tree", "nodes": ', "[", 90, "nested", marks=pytest.mark.slow),
    ],
)
def test_a_flood_of_brackets_is_refused_in_little_time_and_memory(tmp_path, start, unit, megabytes, message):
    path = tmp_path / "flood.json"
    path.write_text(start + unit * (megabytes * 1_000_000 // len(unit)))
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run([sys.executable, "-c", UNDER_A_CAP, path], capture_output=True, text=True, env=environment)
    path.unlink()
    assert message in result.stdout, result.stderr


def test_a_file_is_replaced_only_on_request_and_never_by_half(tmp_path):
    path = tmp_path / "out" / "tree.txt"
    path.parent.mkdir()
    files.write_file(path, "first")
    path.chmod(0o640)
    with pytest.raises(FileExistsError):
        files.write_file(path, "second")
    with full_disk(3), pytest.raises(TokenwalkError, match="cannot write"):
        files.write_file(path, "second", replace=True)
    assert path.read_text() == "first"
    files.write_file(path, "third", replace=True)
    assert (path.read_text(), path.stat().st_mode & 0o777, os.listdir(path.parent)) == ("third", 0o640, ["tree.txt"])


@pytest.mark.parametrize(
    "name", ["", "missing/tree.txt", "config.toml/tree.txt", "a\0b", "x" * 300], ids=lambda n: repr(n[:9])
)
def test_a_path_that_cannot_be_a_file_is_bad_input(tmp_path, name):
    with pytest.raises(InputError, match="cannot write"):
        files.write_file(Path(tmp_path, name), "text")


def test_a_files_ending_suggests_its_format():
    names = ("a.loom.json", "a.JSON", "a.txt", "a.html", "a", "a.bak")
    assert [files.format_of(name) for name in names] == ["loom", "json", "text", "html", "json", "json"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.tips, self.text = set(), set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()
        self.tips += [value for name, value in attributes if name == "data-tip"]

    def handle_data(self, data):
        self.text += data


def test_hostile_text_stays_text_in_the_page():
    hostile = "\"'></span></title><script>alert(1)</script><img src=x onerror=y>&amp;$title"
    tree = tree_of("Z", "b" + hostile, hostile + "\x1b\u202e")
    tree.pieces[ord("Z")] = hostile.encode()
    tree.set(tree.cursor, "bookmark", hostile)
    tree.model = type(tree.model)(hostile, "1", "fp32")
    page, harmless = Page(files.render(tree, hostile, "html")), Page(exported(rich_tree(), "html"))
    assert page.tags <= harmless.tags and page.attributes <= harmless.attributes
    assert not page.tags & {"script", "link", "img"} and not page.attributes & {"src", "href"}
    assert page.text.count(hostile) >= 8
    assert hostile + "\\x1b\\u202e" in page.text


def test_each_token_in_the_page_tells_its_alternatives():
    tree = tree_of("Once upon", " cat", " dog")
    tree.note(tree.cursor, Figures(-2.302585, 4, 1.0))
    tip = Page(exported(tree, "html")).tips[-1]
    assert " ".join(tip.split()) == "typed, id 263, rank 4 ? ·cat > 10.0% ·dog"
    scores = list(score(Predictor(MODEL), [Passage(tree.ids(), 0, 0)], Sampler(), top=10))
    tips = Page(files.render(tree, "name", "html", scores)).tips
    assert [len(tip.splitlines()) for tip in tips] == [1, 11, 11]


def test_every_token_of_a_split_character_is_told_in_the_page():
    page = Page(exported(tree_of("a’"), "html"))
    assert len(page.tips) == 2
    assert all(piece in page.tips[1] for piece in ("\\xe2", "\\x80", "\\x99"))


def test_the_examples_in_the_docs_import(imported):
    examples = re.findall(
        r"```json\n(.*?)```", (Path(__file__).parents[2] / "docs/reference/trees.md").read_text(), re.S
    )
    assert [leaves(imported(example)) for example in examples] == [["Once upon"]] * 2
