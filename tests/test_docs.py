"""The docs say what the product does."""

import re
from pathlib import Path

from scripts.keys_doc import page
from tokenwalk.engine.sampling.sampler import PRESETS
from tokenwalk.engine.sampling.stages import STAGES
from tokenwalk.tui.actions.table import ACTIONS
from tokenwalk.tui.config import read_config
from tokenwalk.tui.explorer.state import Keymap

ROOT = Path(__file__).parent.parent


def doc(name):
    return (ROOT / name).read_text("utf-8")


def test_the_page_of_keys_is_the_table_of_actions():
    assert doc("docs/reference/keys.md") == page(), "run: python scripts/keys_doc.py > docs/reference/keys.md"


def test_every_stage_and_preset_is_defined():
    assert [name for name in [*STAGES, *PRESETS] if f"| `{name}` |" not in doc("docs/reference/sampler.md")] == []


def test_the_example_config_is_valid(tmp_path):
    (tmp_path / "example.toml").write_text(re.search(r"```toml\n(.*?)```", doc("docs/reference/config.md"), re.S)[1])
    config = read_config(tmp_path / "example.toml", print)
    assert config.sampler.active and Keymap(ACTIONS, config.keys).id_of("f5") == "draw"


def test_ci_runs_the_readme_s_test_command():
    command = next(line for line in doc("README.md").splitlines() if "bin/pytest" in line)
    assert command in doc(".ci/run")


def test_every_link_leads_somewhere_and_the_readme_leads_everywhere():
    pages = sorted((ROOT / "docs").rglob("*.md"))
    for path in [ROOT / "README.md", *pages]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
            text = (path.parent / name if name else path).read_text("utf-8")
            anchors = [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in re.findall("# (.*)", text)]
            assert anchor in ["", *anchors], f"{path.name} links to {name}#{anchor}"
    assert [path.name for path in pages if f"({path.relative_to(ROOT)}" not in doc("README.md")] == []


def test_the_guide_is_short():
    assert sum(len(page.read_text("utf-8").split()) for page in (ROOT / "docs").glob("*.md")) <= 7000
