"""The continuations that a result holds, and `save`, which makes a tree of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tokenwalk.engine.cases.case import Case, Start
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Walk
from tokenwalk.engine.inputs.values import text_of
from tokenwalk.engine.tree.planting import Branch, Planter, Step
from tokenwalk.engine.tree.tree import Tree, usual_keep


def branch_of(walk: Walk, passes: bool | None = None) -> Branch:
    return Branch(tuple(walk.tokens), [score.figures for score in walk.scores], walk.stream, passes)


def steps_of(grown: Sequence[Walk]) -> list[Step]:
    """The token that each of these walks has just drawn."""
    drew = (walk for walk in grown if walk.scores and walk.finish != "blocked")
    return [Step(walk.stream, walk.tokens[-1], walk.scores[-1].figures) for walk in drew]


@dataclass(frozen=True)
class Branches:
    """What a tree needs to know of the model and the case, and the branches that grow from its prompt."""

    tree_fields: dict[str, Any]
    pieces: Sequence[bytes]
    prompt: Sequence[int]
    items: list[Branch] = field(default_factory=list)

    @classmethod
    def after(cls, predictor: Predictor, case: Case, start: Start) -> "Branches":
        model, vocabulary, ids = predictor.model, predictor.vocabulary, start.text.ids
        tree_fields = {
            "model": model.identity,
            "digest": vocabulary.digest,
            "ends": vocabulary.ends,
            "sampler": case.sampler,
            "keep": usual_keep(len(ids), model.context) if predictor.keep is None else predictor.keep,
            "checks": case.checks,
            "stops": case.stops,
            "max_tokens": case.max_tokens or None,
            "case": case.id,
        }
        return cls(tree_fields, vocabulary.pieces, ids)

    def tree(self) -> Tree:
        tree = Tree(self.tree_fields["model"], self.tree_fields["sampler"])
        vars(tree).update(self.tree_fields)
        used = {*self.prompt, *(token for branch in self.items for token in branch.tokens)}
        tree.pieces = {token: self.pieces[token] for token in used}
        tree.new_prompt(tuple(self.prompt))
        planter = Planter(tree, tree.cursor, tree.sampler)
        for branch in self.items:
            planter.plant(branch)
        return tree

    def save(self, name: str | None) -> str:
        from tokenwalk.engine.storage.autosave import save_new
        from tokenwalk.engine.storage.library import Library

        return save_new(Library(), self.tree(), None if name is None else text_of(name, "name"))
