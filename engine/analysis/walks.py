"""Drawing whole walks, many at a time over their shared prefix."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from tokenwalk.engine.analysis.scoring import Score, Total, alternatives, total
from tokenwalk.engine.predictor import Predictor
from tokenwalk.engine.sampling.draw import draw
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text, Trace
from tokenwalk.models.text.vocabulary import Vocabulary

GREEDY = Sampler().with_value("temperature", 0)


@dataclass
class Walk:
    stream: int
    tokens: list[int] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    data: bytearray = field(default_factory=bytearray)  # its text: no end-of-text, and cut at a stop string
    finish: str | None = None  # "stop" or "length"
    chance: float = 0.0  # the log of the sampler's probability of its drawn tokens

    def add(self, token: int, vocabulary: Vocabulary, length: int, stops: Sequence[str]) -> None:
        self.tokens.append(token)
        if token in vocabulary.ends or _append(self.data, vocabulary.pieces[token], [stop.encode() for stop in stops]):
            self.finish = "stop"
        elif len(self.tokens) == length:
            self.finish = "length"

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    @property
    def total(self) -> Total:
        return total(score.figures.logprob for score in self.scores)


def draw_walks(
    predictor: Predictor,
    text: Text,
    sampler: Sampler,
    walks: Iterable[Walk],
    length: int,
    *,
    stops: Sequence[str] = (),
    top: int = 0,
    chances: bool = False,
) -> Iterator[list[Walk]]:
    """Grow the walks until each ends, yielding those that grew after every model pass.

    Each is taken from `walks` only when there is room for it, and let go once it has ended. It may have tokens
    already, which `length` counts; and the caller may end it between two passes, by setting its `finish`.
    """
    vocabulary, prompt = predictor.vocabulary, tuple(text.ids)
    width = max(1, min(predictor.model.batch, predictor.model.room // max(length, 1)))
    waiting, live = iter(walks), list[Walk]()
    if length == 0:
        for walk in walks:
            walk.finish = "length"
        return
    predictor.after(prompt)  # every walk starts from it, so have it cached
    while live := [*live, *islice(waiting, width - len(live))]:
        paths = [prompt + tuple(walk.tokens) for walk in live]
        traces: dict[tuple[int, ...], Trace] = {}
        for walk, path, distribution in zip(live, paths, predictor.after_each(paths, keep=False), strict=True):
            if path not in traces:
                traces[path] = Trace(distribution, sampler, Text(path, text.prompt_length))
            token = draw(traces[path].final.logits, sampler.seed, path, walk.stream)
            walk.add(token, vocabulary, length, stops)
            walk.scores.append(Score(distribution.figures(token), None, alternatives(distribution, top)))
            walk.chance += traces[path].logprob(token) if chances else 0.0
        yield live
        live = [walk for walk in live if walk.finish is None]


def _append(data: bytearray, piece: bytes, endings: Sequence[bytes]) -> bool:
    """Add the piece, and cut the text at the earliest stop string that it completes."""
    before = len(data)
    data += piece
    found = [at for ending in endings if (at := data.find(ending, max(0, before - len(ending) + 1))) >= 0]
    if found:
        del data[min(found) :]
    return bool(found)


def merit(whole: Total, *, mean: bool = False) -> float:
    """What best of N ranks by."""
    value = whole.mean if mean else whole.logprob
    return float("-inf") if value is None else value
