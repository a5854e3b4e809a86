"""Reading a text, and finding the best walks."""

import math
import random

import pytest

from tests.support.table_model import TableModel
from tests.tui.driving import explore, until
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.inference.scoring import Passage, score
from tokenwalk.tui.panes.flow import Flow
from tokenwalk.tui.panes.span import written_out

DRAGON = "Once upon a time, there was a dragon."


async def test_a_token_tells_its_story_and_surprises_can_be_jumped_to(gpt2):
    async with explore(gpt2, text=DRAGON, temperature=1.2) as user:
        await user.press("{")
        assert user.text.endswith("dragon")
        await user.press("{")
        assert "·upon  from the prompt at rank 286; 0.0318% " in user.screen and "2402" not in user.screen
        await user.press("Z")
        assert "0.0318%; id 2402, bytes 20 75 70 6f 6e" in user.screen
        await user.press("escape", "$", "space")
        assert f"drawn at rank {user.tree.cursor.rank:,}, temperature 1.2" in user.screen


async def test_a_span_shows_its_sum_beside_its_product(gpt2):
    async with explore(gpt2, text=DRAGON) as user:
        await user.press("v", "^")
        assert "= -26.66" in user.row("sum ") and "= 2.64e-12" in user.row("product ")
        assert "9 tokens" in user.screen and "perplexity 19" in user.screen


def test_sums_are_written_out_and_never_underflow():
    logprobs = [math.log(p) for p in (0.1892, 0.0001, 0.4550, 0.9982, 0.8535)]
    product, total = ("".join(text for text, _ in row) for row in written_out(logprobs, 5, sum(logprobs), 76))
    assert product.count("×") == 4 and product.endswith("= 7.33e-6") and total.endswith("= -11.82")
    product, total = ("".join(text for text, _ in row) for row in written_out([-3.0] * 19, 2000, -6000, 76))
    assert product.endswith("× … = 1.71e-2606") and len(product) <= 76 and len(total) <= 76


async def test_one_menu_sets_the_notation_and_another_the_colouring(gpt2):
    async with explore(gpt2) as user:
        for candidate, run in [
            ("0.177", "0.000125"),
            ("1 in 5.66", "1 in 8,0"),
            ("-1.73", "-8.99"),
            ("2.50 bits", "12.97"),
        ]:
            await user.keys("%", "down", "enter")
            assert candidate in user.row("> 1") and run in user.row("from token 2: ")
        for legend in ("rank: 1st", "entropy: <2 bits", "3 tokens, 11 characters", "by stage", "word", "no colouring"):
            await user.keys("C", "down", "enter")
            assert legend in user.screen
            assert ("Once[7454]·upon[2402]·a[257]" in user.screen) == ("characters" in legend)


def table_of(user):
    return [(line.cells[0], line.tokens) for line in user.ui.overlay.table.lines]


SEARCH = ["w", "shift+tab"]


async def test_best_of_n_is_ranked_beside_greedy_and_enter_goes_there():
    async with explore() as user:
        await user.keys("w", "down", "3", "enter")
        few = dict(table_of(user))
        assert set(few) == {"greedy", "#1", "#2", "#3"}
        await user.keys("q", "u", "w", "down", "9", "enter")
        assert few.items() <= dict(table_of(user)).items() and user.tree.cursor.draws == 9
        sums = [float(line.cells[1]) for line in user.ui.overlay.table.lines]
        assert sums == sorted(sums, reverse=True)
        await user.keys("G", *["up"] * 8, "enter")
        assert user.tree.line.total(3, 19).logprob == pytest.approx(sums[1], abs=0.01) and user.tree.cursor.depth == 19


async def test_the_same_streams_run_again_beside_the_old_results():
    async with explore(size=(120, 40)) as user:
        await user.keys("w", "enter")
        old = dict(table_of(user))
        await user.keys(*"-" * 10, "r")
        rows = table_of(user)
        assert all(tokens == old["greedy"] for name, tokens in rows if name.startswith("#"))
        assert sorted(tokens for name, tokens in rows if name == " was") == sorted(old[f"#{n}"] for n in range(1, 9))
        assert "8 walks, 1 distinct" in user.screen and "was: 8 walks, 8 distinct" in user.screen
        assert sum(node.walks for node in user.tree.cursor.children) == 8


async def test_a_stop_string_ends_a_walk():
    async with explore() as user:
        await user.keys("w", "down", "down", *"200", "down", *"cat", "enter")
        texts = [user.ui.vocabulary.spell(tokens) for name, tokens in table_of(user) if name != "greedy"]
        assert all(text.endswith(b"cat") and text.count(b"cat") == 1 for text in texts)


async def test_exact_search_says_when_it_is_proved(gpt2):
    async with explore(gpt2, text="The dog") as user:
        await user.press(*SEARCH, "down", "1", "down", "4", "enter")
        assert "proved best" in user.screen and "-6.74" in user.row("┃ > ")
        await user.press("enter")
        assert user.text == "The dog was taken to the" and user.tree.cursor.origin == "searched"


async def test_a_stopped_search_shows_the_best_found_and_the_open_bound():
    model = TableModel()
    async with explore(model) as user:
        user.post(*SEARCH, "down", "down", *"12", "down", "down", *"9999999", "enter")
        await until(lambda: len(model.asked) > 40)
        await user.see("could reach logprob")
        await user.keys("q")
        assert "not proved" in user.screen and "stopped early" in user.screen
        view = user.ui.overlay
        assert [view.node_of(line).depth for line in view.table.lines] == [15] * 5


async def test_beam_search_and_expanding():
    async with explore() as user:
        await user.keys(*SEARCH, *["down"] * 3, "5", "enter")
        assert "beam search, so not proved" in user.screen and len(table_of(user)) == 5
        await user.keys("q", "u", "w", "shift+tab", "enter")
        covered = math.log(sum(math.exp(line.cells[1].logprob) for line in user.ui.overlay.table.lines))
        assert user.tree.size == 3 + 3 + 9 + 27 and f"cover {user.ui.show(covered)} at depth 3" in user.screen


async def test_a_prompt_is_judged_as_score_judges_it():
    async with explore(text="Once upon a upon a", preset="vllm", frequency_penalty=2, top_k=3) as user:
        await user.keys(*"C5")
        scores = score(user.ui.session.predictor, [Passage(user.tree.ids(), 1, 0)], user.tree.sampler)
        assert [user.ui.notes.verdicts[node] for node in user.tree.line.nodes[1:]] == [s.removed_by for s in scores]
    a, logits = ord("a"), [0] * 267
    logits[a] = 1  # the favourite, until the penalty counts the one before it
    async with explore(
        TableModel(table={(a,): logits}), text="aa", preset="vllm", frequency_penalty=2, top_k=1
    ) as user:
        await user.keys(*"C5")
        assert user.ui.notes.verdicts[user.tree.cursor] == "top-k"


async def test_a_draw_does_not_ignore_healing():
    async with explore() as user:
        await user.keys("H", "space", "c")
        assert "A draw is from all tokens" in user.screen and user.tree.size == 3


async def test_a_pruned_pin_is_named():
    async with explore() as user:
        await user.keys("enter", "p", "d", "=")
        assert "pinned place is no longer" in user.screen and user.ui.overlay is None


async def test_results_belong_to_their_method_and_go_with_their_walks():
    async with explore(size=(120, 48)) as user:
        await user.keys("w", "enter", "tab")
        assert "greedy" not in user.screen
        await user.keys("shift+tab")
        assert "greedy" in user.screen
        await user.keys("q", "u", "w")
        assert "greedy" not in user.screen


async def test_a_bookmark_shows_however_early_in_its_run():
    async with explore() as user:
        await user.keys("m", "enter")
        assert "★" in user.screen
        await user.keys("i", *" a" * 100, "enter", "shift+tab", "Z")
        assert "★" in user.screen
        await user.keys("u", "u")
        assert "★" not in user.screen


async def test_a_long_branch_is_laid_out_and_summed_the_same_on_coming_back():
    async with explore() as user:
        tree, chance = user.tree, random.Random(1)
        flow, nodes = Flow(tree, 40, as_tokens=False), [tree.cursor]
        for step in range(60):
            node = chance.choice(nodes)
            if step % 5 == 0:
                words = chance.choices([" upon", " a", " time", "\n", ","], k=chance.choice([3, 500]))
                node = tree.extend(node, user.ui.vocabulary.encode("".join(words)), "typed")
                nodes += [node, chance.choice(node.path())]
            tree.move(node)
            for each in chance.choice(nodes).path()[-chance.randrange(400) :]:
                tree.note(each, Figures(-chance.random(), 1, 1.0))
            known = [each.logprob for each in tree.line.nodes[1:]]
            assert tree.line.total(0, len(tree.line)).logprob == (None if None in known else pytest.approx(sum(known)))
            assert tree.line.first_unscored(0) is next((each for each in tree.line.nodes if not each.scored), None)
            fresh = Flow(tree, 40, as_tokens=False)
            for each in (flow, fresh):
                each.update({})
                each.row_of(len(tree.line), 0)
            assert flow.rows == fresh.rows
