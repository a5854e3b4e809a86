"""`c` with drafts grows the tree that it grows without them."""

from tests.engine.test_drafting import Drafting
from tests.support.table_model import TableModel
from tests.tui.driving import explore, until
from tokenwalk.engine import drafting

LENGTH = 60


async def drawn(model):
    async with explore(model) as user:
        user.post("c")
        await until(lambda: user.tree.cursor.depth > LENGTH)
        await user.keys("x")
        assert "Drew" in user.screen
        return [(node.token, node.logprob) for node in user.tree.cursor.path()[:LENGTH]]


async def test_continuing_with_drafts_draws_the_same_tokens_with_the_same_figures(monkeypatch):
    monkeypatch.setattr(drafting, "time", model := Drafting(error=0.2, context=1000))
    assert await drawn(model) == await drawn(TableModel(context=1000))
    assert sum(query.rows == 1 + drafting.DRAFTED for queries in model.asked for query in queries) >= 5
