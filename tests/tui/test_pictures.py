from tests.engine.test_pictures import texts
from tests.tui.driving import explore


async def test_the_export_view_draws_each_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def picture(ending):
        return texts(next(tmp_path.glob(f"*{ending}.svg")).read_text())

    async with explore(text="Once upon a time") as user:
        await user.keys("O", "G", "up", "up", "enter", "enter")
        assert "Once upon a time" in picture("")
        await user.keys("O", "G", "up", "enter", *"heat=1", "enter")
        assert "heat" in user.screen and "Settings to compare" in user.screen
        await user.keys("ctrl+u")
        await user.paste("temperature=0.5, 2 top-k=3")
        await user.keys("enter", "enter")
        assert {"temperature 0.5", "temperature 2", "top-k 3", "3 kept"} <= set(picture("-bars"))
        await user.keys("v", "left", "left", "O", "G", "enter", "enter")
        found = picture("-strip")
        assert [text for text in found if text.startswith("·")] == ["·a", "·time"] and "?" not in found
        assert found[0] == "How likely each token was" and "After “Once upon”" in " ".join(found)


async def test_a_picture_is_not_written_under_the_name_of_another_format(tmp_path):
    async with explore() as user:
        await user.keys("O", "G", "up", "up", "enter", "ctrl+u")
        await user.paste(str(tmp_path / "tree.png"))
        await user.keys("enter")
        assert "A picture is SVG, not .png" in user.screen
        assert not (tmp_path / "tree.png").exists()
