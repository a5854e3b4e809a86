"""The docs say what the product does."""

import re
import tomllib
from pathlib import Path

from scripts.keys_doc import page
from tokenwalk.engine.sampling.sampler import PRESETS
from tokenwalk.engine.sampling.stages import STAGES
from tokenwalk.tui.actions.table import ACTIONS
from tokenwalk.tui.config import read_config
from tokenwalk.tui.explorer.state import Keymap

ROOT = Path(__file__).parent.parent
SOURCE_FOLDERS = ("models", "engine", "tui", "scripts", "tests")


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


def test_the_internals_name_only_source_files_that_exist():
    sources = [f"/{path.relative_to(ROOT)}" for top in SOURCE_FOLDERS for path in (ROOT / top).rglob("*.py")]
    named = {name for page in ROOT.glob("docs/internals/*.md") for name in re.findall(r"`([a-z_/]+\.py)`", doc(page))}
    assert [name for name in named if not any(source.endswith(f"/{name}") for source in sources)] == []


def test_the_architecture_lists_the_engine_s_folders_in_the_order_of_their_imports():
    contracts = tomllib.loads(doc("pyproject.toml"))["tool"]["importlinter"]["contracts"]
    layers = next(each["layers"] for each in contracts if each.get("containers") == ["tokenwalk.engine"])
    listing = doc("docs/internals/architecture.md").split("\nengine/\n")[1].split("\ntui/\n")[0]
    assert re.findall(r"^  (\w+)/", listing, re.M) == [name for name in layers if (ROOT / "engine" / name).is_dir()]
