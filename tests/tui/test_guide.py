"""The keys that the guide names give the pictures that it shows."""

import re
from pathlib import Path

from tests.tui.driving import explore, toy

PAGE = (Path(__file__).parents[2] / "docs" / "exploring.md").read_text("utf-8")


def assert_shows(user, picture):
    assert [line for line in picture.splitlines() if f"│ {line}" not in user.screen] == [], user.screen


async def test_the_tour_of_the_tree():
    after_two_draws, after_a_count = re.findall(r"```tree\n(.*?)```", PAGE, re.S)
    async with explore(toy(), text="Aurore likes eating", size=(100, 30), seed=1) as user:
        await user.keys("space", "space")
        assert_shows(user, after_two_draws)
        await user.keys("left", "left", "up", "enter")
        assert user.text.endswith("eating bread")
        await user.keys("left", "w", "tab", "down", "down", "down", "down", *"cheese", "enter")
        assert_shows(user, after_a_count)
