"""A newcomer can find their way: folders stay small, and a class's name means one thing."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCES = [path for part in ("engine", "models", "tui") for path in (ROOT / part).rglob("*.py")]


def test_no_two_public_classes_share_a_name():
    definitions = (node for path in SOURCES for node in ast.parse(path.read_text("utf-8")).body)
    names = Counter(node.name for node in definitions if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_no_folder_of_the_engine_holds_more_than_twenty_modules():
    folders = Counter(path.parent for path in SOURCES if path.is_relative_to(ROOT / "engine"))
    assert max(folders.values()) <= 20
