"""An engineer's job: a conversation, how often it fails, where, and under which settings it does not."""

import json

import tokenwalk
from tests.support.planted import PROMPT, planted_reply, steps
from tests.support.table_model import TableModel, chat_model
from tests.tui.driving import explore, toy, until
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.models.text.chat import Chat

EATING = "Aurore likes eating"
CHECKED = ["w", "tab", "down", *"40", "down", "down", "down", *"cheese", "enter"]


async def test_a_turn_is_added_to_drawn_ids_and_any_turn_edited_and_copied():
    async with explore(chat_model(), text=Prompt("The cat", chat=True, system="Be brief")) as user:
        user.tree.move(user.tree.extend(user.tree.cursor, list(b" a cat"), "drawn"))  # as no tokenizer would
        drawn = user.tree.ids()
        await user.keys("T", *"Why", "enter")
        assert user.tree.ids()[: len(drawn)] == drawn and user.text.endswith(" a cat<|end|>user\nWhy<|end|>assistant\n")
        assert user.row("user: Why").count("user") == 1 and "<|end|>user" not in user.screen
        await user.keys("^", "e", "r", "enter")
        await user.command("copy-messages")
        turns = [(each["role"], each["content"]) for each in json.loads(user.app.clipboard)]
        assert turns == [("system", "Be briefr"), ("user", "The cat"), ("assistant", " a cat"), ("user", "Why")]
        assert user.ui.session.autosave.name == "the-cat"


async def test_a_check_gives_the_rate_of_odds_marks_the_tree_and_is_kept():
    trial = tokenwalk.load("toy").odds(EATING, match="cheese", n=40, seed=1).results[0]
    async with explore(toy(), text=EATING) as user:
        await user.keys(*CHECKED)
        assert f"{trial.matched} of 40 pass" in user.screen and user.row("┃ > ").split()[2] == str(
            trial.outcomes[0].count
        )
        await user.keys("t")
        assert "FAIL" in user.row("┃ > ") and "W finds the token" in user.screen
        await user.keys("q", "shift+tab", "Z")
        forks = {user.tree.spell([node]): node for node in user.tree.cursor.children}
        assert sum(node.passed for node in forks.values()) == trial.matched and not forks[b" cheese"].failed
        assert f"{forks[b' cheese'].walks}/{forks[b' cheese'].walks} " in user.row("or cheese")
    async with explore(toy(), tree="aurore-likes-eating") as user:
        assert user.tree.checks[0].text == "cheese" and "█ pass  ▒ fail" in user.screen


async def test_the_passed_column_never_gives_a_bare_or_a_cut_count():
    async with explore(toy(), text=EATING) as user:
        await user.keys(*CHECKED, "q", "shift+tab", "Z")
        cheese = next(node for node in user.tree.cursor.children if user.tree.spell([node]) == b" cheese")
        user.tree.set(cheese, "passed", 0)
        await user.keys("right", "left")
        assert f" ?/{cheese.walks} " in user.row("or cheese")
        user.tree.set(cheese, "passed", 12345)
        await user.keys("right", "left")
        assert " 12345/12345 " in user.row("or cheese")


async def test_a_key_stops_the_walks_and_keeps_those_that_ended():
    async with explore(TableModel(ending=True, context=512)) as user:
        user.post("w", "tab", "down", *"9999", "down", "down", "down", *"cat", "enter")
        await until(lambda: any(node.failed for node in user.tree.cursor.children))
        await user.keys("x")
        counted = sum(line.cells[0] for line in user.ui.overlay.table.lines)
        assert "stopped early" in user.screen
        assert 0 < counted == sum(node.passed + node.failed for node in user.tree.cursor.children) < 9999


async def test_a_blame_chart_that_does_not_fit_says_on_which_side_it_goes_on():
    async with explore(TableModel(ending=True, context=512)) as user:
        await user.keys("i", *" the cat" * 12, "enter", "W", *"dog", "enter", "home")
        assert "more → · after prompt" in user.screen
        await user.keys("end")
        assert "more ← · after" in user.screen


async def test_blame_goes_to_the_decisive_token_and_enter_takes_the_other():
    async with explore(toy(), text=EATING) as user:
        await user.keys("i", *" bread with jam.", "enter", "W", *"butter", "enter")
        assert "The reply fails. ·jam decided it. After ·butter instead, 100%" in user.screen
        assert user.text.endswith("jam")
        await user.keys("enter")
        assert user.text == f" {EATING} bread with butter"


async def test_a_long_reply_has_a_column_for_each_measured_stretch(tmp_path):
    model, reply = planted_reply(tmp_path, steps((41, 0.8), (40, 0)))
    async with explore(model._handle.predictor.model, text=PROMPT, size=(120, 48)) as user:
        user.tree.move(user.tree.extend(user.tree.cursor, user.ui.vocabulary.encode(reply), "typed"))
        await user.keys("W", *"pass", "enter")
        assert '·w40 decided it, in "w36 w37' in user.screen and user.text.endswith(" w40")
        assert user.ui.overlay.result.decisive == 40 and "of 32 walks pass" in user.screen
        await user.keys("home", "right")
        assert user.text.endswith("w10。") and "w9 w10。" in user.screen


async def test_a_stopped_blame_keeps_what_it_has_measured():
    class Stalling(TableModel):
        def predict(self, queries, stop):
            if len(self.asked) == 150:
                self.gate.clear()
            return super().predict(queries, stop)

    async with explore(model := Stalling(context=512)) as user:
        await user.keys("i", *" the cat" * 20, "enter", "W", *"dog dog dog")
        model.asked.clear()
        user.post("enter")
        await until(lambda: not model.gate.is_set() and "Blame:" in user.screen)
        user.post("x")
        await until(lambda: not user.ui.job)
        model.gate.set()
        await user.settle()
        assert "has no verdict yet" in user.screen and user.ui.overlay.result.partial and user.ui.overlay.result.start.n


async def test_a_grid_is_about_whole_replies_and_enter_adopts_a_row():
    async with explore(toy(), text=EATING) as user:
        await user.keys(*CHECKED, "enter", "w", *["down"] * 5, *"top-k=1,2", "enter")
        size = user.tree.size
        assert user.text.strip() == EATING and "top-k 1 exactly 0%" in " ".join(user.screen.split())
        await user.keys("down", "enter")
        assert user.tree.sampler.value("top-k") == 2 and user.tree.size == size


async def test_cut_walks_are_named_and_another_length_starts_the_tree_s_count_again():
    async with explore(toy(), text=EATING, size=(120, 48)) as user:
        await user.keys("w", "tab", "down", "8", "down", "1", "down", "down", *"butter", "enter")
        assert "0 of 8 pass" in user.screen and "8 walks stopped at the length of 1 token" in user.screen
        await user.keys("g", "down", "down", "9", "enter")
        assert sum(node.passed + node.failed for node in user.tree.cursor.children) == 8
        assert user.tree.max_tokens == 9 and "stopped at" not in user.screen


async def test_the_current_branch_goes_on_with_the_most_walked_token_and_a_row_can_be_blamed():
    async with explore(toy(), text=EATING) as user:
        await user.keys(*CHECKED)
        assert user.tree.cursor.next.walks == max(child.walks for child in user.tree.cursor.children)
        await user.keys("t", "W")
        assert "The reply fails" in user.screen and "prompt" in user.screen
        await user.keys("escape")
        assert "Walks: count" in user.screen and user.text.strip() == EATING


async def test_a_template_s_own_system_turn_is_one_and_a_prefill_is_judged_with_the_reply():
    chat = Chat.of(("user", "The dog"), ("assistant", "[1"))
    async with explore(chat_model(), text=Prompt(chat=True, messages=chat), regex="\\]") as user:
        assert [turn.role for turn in user.ui.turns()] == ["system", "user", "assistant"]
        await user.keys("w", "down", "8", *["down"] * 3, *"json", "enter")
        assert "8 of 8 pass" in user.screen and user.ui.session.autosave.name == "the-dog"


async def test_the_form_gives_back_the_stops_that_it_was_given():
    async with explore(toy(), text=EATING) as user:
        user.tree.stops = stops = ("<|im_end|>", "a\\nb\\", "\n")
        await user.keys("w", "enter")
        assert user.tree.stops == stops


async def test_a_chat_s_length_counts_the_reply_before_the_cursor():
    async with explore(chat_model(), text=Prompt("The cat", chat=True), regex="a{99}") as user:
        user.tree.max_tokens = 3
        await user.keys("space", "w", "down", "2", "enter")
        assert {len(line.tokens) for line in user.ui.overlay.table.lines} == {2}


async def test_a_grid_between_two_counts_does_not_let_them_mix():
    async with explore(toy(), text=EATING) as user:
        await user.keys(*CHECKED, "g", "down", "down", "1", *["down"] * 3, *"top-k=1,2", "enter")
        await user.keys("g", *["down"] * 5, "ctrl+u", "enter")
        assert sum(node.passed + node.failed for node in user.tree.cursor.children) == 40
