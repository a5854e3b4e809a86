from hypothesis import given
from hypothesis import strategies as st

from tests.engine.trees import leaves, shape, tree_of, write
from tokenwalk.engine.tree.rewording import apply, change_to, wording_of

TEXTS = st.lists(st.sampled_from([" a", " cat", " the", "x", "é", " ", "\n", "🙂"]), min_size=1, max_size=8).map(
    "".join
)


def reword(tree, text):
    tree.begin("edit")
    list(apply(tree, change_to(wording_of(tree, tree.vocabulary), text, tree.vocabulary, special=False)))


def test_later_forks_come_along_and_the_old_wording_stays_with_its_bookmarks():
    tree = tree_of("Once the cat was", " there", " a time")
    tree.set(tree.line.at(4).children[0], "bookmark", "other")
    kept = tree.line.nodes[:2]
    reword(tree, "Once the dog was a time")
    assert sorted(leaves(tree)) == [
        f"Once the {who} was {end}" for who in ("cat", "dog") for end in ("a time", "there")
    ]
    assert tree.line.nodes[:2] == kept and tree.cursor is tree.line.tip and tree.cursor.prompt_length == 4
    assert [node.bookmark for node in tree.line.at(4).children] == [None, None]
    assert sum(node.bookmark is not None for node in tree.root.subtree()) == 1
    assert not any(node.scored for node in tree.line.nodes[2:])


def test_the_tokens_outside_a_change_stay_as_they_were_drawn():
    tree = tree_of("Once")
    tree.move(tree.extend(tree.cursor, list(b" cat and the dog"), "drawn"))  # letter by letter, as no tokenizer would
    reword(tree, "Once cat upon the dog")
    assert tree.line.ids == [256, *b" cat", 257, *b" the dog"]


@given(TEXTS, st.lists(st.tuples(st.integers(0, 30), TEXTS), max_size=3), TEXTS, st.integers(0, 30), st.integers(0, 9))
def test_any_edit_gives_its_text_keeps_every_branch_and_is_one_step_to_undo(prompt, branches, new, at, cut):
    tree = tree_of(prompt)
    for place, text in branches:
        ends = [
            node for node in tree.root.subtree() if tree.spell(node.path()).decode(errors="replace")[-1:] != "\ufffd"
        ]
        write(tree, text, ends[place % len(ends)])
    tree.settle()
    before, paths, old = (
        shape(tree),
        {node.ids() for node in tree.root.subtree()},
        wording_of(tree, tree.vocabulary).text,
    )
    text = old[:at] + new + old[at + cut :]
    reword(tree, text)
    assert tree.spell(tree.line.nodes[:]).decode().startswith(text)
    assert paths <= {node.ids() for node in tree.root.subtree()}
    tree.undo()
    assert shape(tree) == before
