from tests.tui.commands.conftest import shell

__all__ = ["shell"]
