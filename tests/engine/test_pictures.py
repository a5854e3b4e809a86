import math
from itertools import combinations
from xml.etree import ElementTree

import pytest
from pytest import approx

import tokenwalk
from tests.engine.trees import empty_tree, rich_tree, tree_of
from tests.support.table_model import TableModel, vocabulary_of
from tokenwalk.engine.distribution import Distribution, Figures
from tokenwalk.engine.pictures.bars import bars
from tokenwalk.engine.pictures.strip import MOST_TOKENS, Mark, strip
from tokenwalk.engine.pictures.svg import ACCENT, Font
from tokenwalk.engine.pictures.walk import FAIL, PASS, ROWS, walk_picture
from tokenwalk.engine.sampling.grid import variants_of
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.storage.formats import page
from tokenwalk.models.model import Identity, Prediction

AWKWARD = [" שלום", " مرحبا", "猫がいる" * 9, "W" * 200, "🙂", "</text><script>&", "\x1b\x00\uffff", "\n", "\u202e"]
FOOD = "Aurore likes eating"


def elements(svg, tag):
    return ElementTree.fromstring(svg).findall(f".//{{*}}{tag}")


def texts(svg):
    return [element.text.strip("\u200f") for element in elements(svg, "text")]


def boxes(parent, dx=0, dy=0):
    """The room that each text takes."""
    for element in parent:
        if element.tag.endswith("}g"):
            yield from boxes(element, *map(float, element.get("transform")[10:-1].split()))
        elif element.tag.endswith("}text"):
            size, mono = float(element.get("font-size")), "font-family" in element.attrib
            width = Font(size, mono=mono, bold=element.get("font-weight") == "bold").width(element.text.strip("\u200f"))
            left = (
                dx + float(element.get("x")) - width * {"start": 0, "middle": 0.5, "end": 1}[element.get("text-anchor")]
            )
            base = dy + float(element.get("y"))
            yield left, base - 0.8 * size, left + width, base + 0.2 * size, element.text


def awkward_pictures():
    pieces = [*(text.encode() for text in AWKWARD), b"\xe2\x80", b"$"]
    model = TableModel(vocabulary_of(pieces), name="<b>" + "m" * 300)
    distribution = Distribution(Prediction(model.logits((1,))), model.vocabulary)
    variants = variants_of({"top_k": [1, 3, 0], "repetition_penalty": [1, 1.23456789]}, Sampler(), print)
    variants = [(each.label, each.sampler(Sampler())) for each in variants]
    yield bars(model.identity, distribution, Text(tuple(range(9)) * 9, 1), variants, 8).svg()
    yield strip([Mark(piece, -(index % 9) / 3, index % 2) for index, piece in enumerate(pieces * 3)], 33, "x" * 500)
    tree = empty_tree(model)
    fork = tree.extend(tree.root, list(range(9)) * 3, "prompt")
    for token in range(10):
        head = tree.add(fork, token, "typed")
        tree.note(head, Figures(-0.5 - token, 1, 0))
        tree.add_bookmark(tip := tree.extend(head, [token] * 4, "typed"), AWKWARD[token % 9])
        for other in (2, 3):
            tree.move(tree.add(tip, other, "typed"))
    yield walk_picture(tree)


@pytest.mark.parametrize("svg", list(awkward_pictures()), ids=["bars", "strip", "walk"])
def test_awkward_tokens_stay_text_within_the_picture_and_apart(svg):
    root = ElementTree.fromstring(svg)
    assert {element.tag.partition("}")[2] for element in root.iter()} <= {"svg", "title", "g", "rect", "path", "text"}
    assert "\u202e" not in svg and any("</text><s" in text for text in texts(svg))
    found, width, height = list(boxes(root)), int(root.get("width")), int(root.get("height"))
    assert [box for box in found if min(box[:2]) < 0 or box[2] > width or box[3] > height] == []
    assert [
        (a, b) for a, b in combinations(found, 2) if a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
    ] == []


def test_bars_show_each_setting_with_its_cut_on_one_scale():
    svg = tokenwalk.load("toy").next(FOOD, min_p=0.001, vary={"top_k": [3], "top_p": [1, 0.75]}).to_svg()
    figures = [text for text in texts(svg) if text.endswith("%") or text.startswith("cut by")]
    assert figures[6:] == ["45.7%", "37.2%", "17.0%", "cut by top-k", "55.1%", "44.9%", "cut by top-p", "cut by top-k"]
    lengths = [float(rect.get("width")) for rect in elements(svg, "rect") if rect.get("fill") == ACCENT]
    assert [length / lengths[3] * 0.551 for length in lengths] == approx([0.457, 0.372, 0.170, 0.551, 0.449], abs=2e-3)
    assert len(elements(svg, "path")) == 2
    assert "toy (table). In every setting: min-p 0.001, top-k 3." in " ".join(texts(svg))


def test_bars_sum_the_rest_and_list_a_token_that_only_the_sampler_likes():
    toy = tokenwalk.load("toy")
    shark = toy.tokens("shark").tokens[0].id
    found = texts(toy.next(FOOD, top=2, logit_bias={shark: 10}).to_svg())
    assert {"·bread", "·cheese", "·shark", "the rest", "21.5%"} <= set(found) and "·pizza" not in found


def test_the_strip_shows_a_loop_tighten():
    svg = tokenwalk.load("toy").score(FOOD + " pizza and more pizza and", top_k=2).to_svg()
    assert [text for text in texts(svg) if text.endswith("%")][4:] == ["16%", "55%", "70%", "90%", "70%"]
    assert texts(svg).count("×") == 1 and "Model: toy (table). Sampler: top-k 2." in texts(svg)


def test_the_strip_joins_a_split_character_runs_with_its_script_and_says_where_it_stops():
    svg = strip([Mark(bytes([byte]), None) for byte in "אב".encode()], 4, "b")
    places = {element.text.strip("\u200f"): float(element.get("x")) for element in elements(svg, "text")}
    assert places["א"] > places["ב"] and texts(svg).count("?") == 4
    found = texts(strip([Mark(b"a", -1)] * 1000, 1000, "b"))
    assert found.count("a") == MOST_TOKENS and "These are the first 300 of 1,000 tokens." in found


def test_the_walk_is_the_heavy_line_and_a_band_is_as_long_as_its_walks():
    tree = tree_of("Once upon a", " time there", " cat")
    for node, share, passed, failed in zip(tree.line.at(3).children, (0.5, 0.2), (6, 0), (2, 2), strict=True):
        tree.note(node, Figures(math.log(share), 1, 0))
        node.walks, node.passed, node.failed = passed + failed, passed, failed
    tree.add_bookmark(tree.cursor, "pet")
    svg = walk_picture(tree)
    assert {"Once upon a", "time there", "50%", "cat", "20%", "others", "30%", "Bookmarks: pet at cat."} <= {
        *texts(svg)
    }
    heavy = [path for path in elements(svg, "path") if path.get("stroke") == ACCENT]
    assert len(heavy) == 3 and {path.get("stroke-width") for path in heavy} == {"3"}
    bands = sorted((rect.get("fill"), float(rect.get("width"))) for rect in elements(svg, "rect")[1:])
    assert [(fill, width / bands[0][1]) for fill, width in bands] == [(PASS, 1), *[(FAIL, approx(1 / 3, 0.01))] * 2]


def test_a_large_tree_is_cut_to_a_stated_size_that_keeps_the_current_branch():
    tree = tree_of("Once", *(f"{chr(48 + n)} the" for n in range(60)), " dog")
    found = texts(walk_picture(tree))
    shown = sum(text.endswith(" the") for text in found)
    assert "dog" in found and ROWS - 3 <= shown < ROWS and f"others +{60 - shown}" in found
    assert f"The picture reaches {2 + 2 * shown} of the tree's 122 tokens." in found


def test_the_page_has_the_walk_and_the_settings():
    tree = rich_tree()
    written = page.write(tree, "name", None)
    assert walk_picture(tree) in written and "Sampler: logit-bias on 1, top-p 0.5, as in vllm, seed 9" in written
    assert elements(walk_picture(empty_tree()), "text")


def test_a_picture_names_a_model_s_file_without_its_folder(tmp_path):
    (tmp_path / "own.toml").write_text('["a"]\nb = 1\n')
    assert "Model: own.toml (table)." in texts(tokenwalk.load(str(tmp_path / "own.toml")).next("a").to_svg())[1]


def test_a_picture_names_a_server_s_model_and_claims_no_settings_for_a_recording():
    tree = rich_tree()
    tree.model = Identity("http://127.0.0.1:1", "", "server", served="smol")
    assert "Model: smol (server)." in " ".join(texts(walk_picture(tree)))
    tree = tree_of("Once", " upon")
    tree.model = Identity("smol", "", "recorded")
    assert "seed" not in walk_picture(tree)
