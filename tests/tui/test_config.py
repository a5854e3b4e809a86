import pytest
from rich.color import Color

from tests.tui.driving import explore
from tokenwalk.models.errors import InputError
from tokenwalk.tui.actions.table import ACTIONS
from tokenwalk.tui.config import read_config
from tokenwalk.tui.explorer.state import Keymap
from tokenwalk.tui.terminal.theme import PALETTES, Theme


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "config.toml"
    path.write_text(text, encoding)
    config = read_config(path, print)
    Keymap(ACTIONS, config.keys)
    return config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_sets_model_sampler_theme_and_keys(tmp_path, encoding):
    text = 'model = "distilgpt2"\r\ntheme = "light"\n[sampler]\ntop-p = 0.9\nseed = 4\n[keys]\ndraw = ["F5", " "]'
    config = read(tmp_path, text, encoding)
    assert (config.choice.name, config.theme, config.keys) == ("distilgpt2", "light", {"draw": ["f5", "space"]})
    assert config.sampler.flags() == "--top-p 0.9 --seed 4"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("modle = 'x'", "modle is not a setting"),
        ("model = 3", "model must be"),
        ("theme = 'pink'", "theme must be one of"),
        ("threads = 0", "threads must be"),
        ("threads = 'two'", "threads must be a whole number from 1"),
        ("precision = 16", "precision must be one of fp32, int8, not 16"),
        ("sampler = 1", "sampler must be a table"),
        ("[sampler]\ntop-p = 1.5", "sampler.top-p must be a number from 0 to 1"),
        ("[sampler]\ntop_p = 0.5", "sampler.top_p is not a setting"),
        ("[sampler]\ntemperature = 0,7", "temperature = 0,7"),
        ("[keys]\nfly = 'x'", "keys.fly is not an action"),
        ("[keys]\ndraw = 'hyper'", "keys.draw must be a key"),
        ("[keys]\ndraw = 'x'\ntake = 'x'", "keys.take takes 'x', which keys.draw has"),
    ],
)
def test_a_mistake_is_named_with_its_key(tmp_path, text, named):
    with pytest.raises(InputError, match=named):
        read(tmp_path, text)


async def test_a_remapped_key_works_and_shows_in_the_footer():
    async with explore(keys={"draw": ["x"]}) as user:
        assert "x draw" in user.screen
        await user.press("space", "x")
        assert user.tree.size == 4


def luminance(number):
    shares = Color.from_ansi(number).get_truecolor().normalized
    linear = [share / 12.92 if share <= 0.04045 else ((share + 0.055) / 1.055) ** 2.4 for share in shares]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize(
    ("theme", "background", "least"), [("auto", 0, 3.5), ("auto", 1, 3.5), ("dark", 0, 4.5), ("light", 1, 4.5)]
)
def test_every_colour_stands_out_from_its_background(theme, background, least):
    for number in filter(None, PALETTES[theme]):
        darker, lighter = sorted([luminance(number), background])
        assert (lighter + 0.05) / (darker + 0.05) >= least, number


@pytest.mark.parametrize("theme", PALETTES)
def test_expected_and_surprising_differ_on_the_blue_yellow_axis(theme):
    """Red-green colour blindness leaves that axis intact."""
    colours = [Color.from_ansi(PALETTES[theme][index]).get_truecolor() for index in (0, 1, 3, 4)]
    assert [colour.blue > colour.red for colour in colours] == [True, True, False, False]


def test_without_colour_the_classes_still_differ():
    styles = [Theme("auto", 0).style(f"b{index}") for index in range(1, 5)]
    assert len(set(styles)) == 4 and not any(style.color for style in styles)
