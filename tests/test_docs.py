"""The docs say what the product does."""

import re
import shlex
from pathlib import Path

import pytest

from scripts.keys_doc import page
from tokenwalk.engine.sampling.sampler import PRESETS
from tokenwalk.engine.sampling.stages import STAGES
from tokenwalk.tui.actions.table import ACTIONS
from tokenwalk.tui.config import read_config
from tokenwalk.tui.explorer.state import Keymap
from tokenwalk.tui.main import main

ROOT = Path(__file__).parent.parent
NUMBER = re.compile(r"-?\d[\d,]*\.?\d*")


def doc(name):
    return (ROOT / name).read_text("utf-8")


@pytest.mark.parametrize(("command", "output"), re.findall(r"\$ tokenwalk (.*?)\n(.*?)```", doc("docs/tour.md"), re.S))
def test_the_tour_shows_the_model_s_real_output(command, output, capsys):
    assert main(shlex.split(command)) == 0
    printed = capsys.readouterr().out
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", output).split()
    for found, shown in zip(NUMBER.findall(printed), NUMBER.findall(output), strict=True):
        last_digit = 1.01 * 10 ** -len(shown.partition(".")[2]) if "." in shown else 0  # it may round the other way
        assert float(found.replace(",", "")) == pytest.approx(float(shown.replace(",", "")), abs=last_digit)


def test_the_page_of_keys_is_the_table_of_actions():
    assert doc("docs/keys.md") == page(), "run: python scripts/keys_doc.py > docs/keys.md"


def test_every_stage_and_preset_is_defined():
    assert [name for name in [*STAGES, *PRESETS] if f"| `{name}` |" not in doc("docs/definitions.md")] == []


def test_the_example_config_is_valid(tmp_path):
    (tmp_path / "example.toml").write_text(re.search(r"```toml\n(.*?)```", doc("docs/config.md"), re.S)[1])
    config = read_config(tmp_path / "example.toml", print)
    assert config.sampler.active and Keymap(ACTIONS, config.keys).id_of("f5") == "draw"


def test_ci_runs_the_readme_s_test_command():
    command = next(line for line in doc("README.md").splitlines() if line.endswith("bin/pytest"))
    assert command in doc(".ci/run")


def test_every_link_leads_somewhere_and_the_readme_leads_everywhere():
    pages = sorted((ROOT / "docs").glob("*.md"))
    for path in [ROOT / "README.md", *pages]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", path.read_text("utf-8")):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"
    assert [path.name for path in pages if f"docs/{path.name}" not in doc("README.md")] == []
