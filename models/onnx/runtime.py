"""An exported model running on ONNX Runtime."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenwalk.models.errors import TokenwalkError, reason
from tokenwalk.models.families.config import Shape
from tokenwalk.models.model import Capabilities, Identity, Prediction, Query, Stop
from tokenwalk.models.noise import noise_of
from tokenwalk.models.onnx import subnormals
from tokenwalk.models.onnx.machine import keep_freed_memory, usable_memory
from tokenwalk.models.onnx.pool import LONGEST_PASS, SPARE_SLOTS, Logits, Pass, Pool, slot_bytes
from tokenwalk.models.onnx.telemetry import ort
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

_FATAL_ONLY = 4  # its log would write over the screen; errors come as exceptions
_HIDDEN = np.float32(-1e30)
_SPIN = 50  # microseconds that a thread waits awake. Any longer, and on a busy machine two are slower than one.
_ROOM_BYTES = 300_000_000  # for the slots of walks that are drawn together, and at most a third of the weights' bytes
_MOST_ROOM = 4096  # slots. Past this, attending over the other walks costs more than sharing their pass saves.
_ROOM_FOR_TWO = 3072  # slots, from which two batches of short walks fit. They then share one reading of the weights.


class LocalModel:
    batch = 64

    def __init__(
        self,
        identity: Identity,
        vocabulary: Vocabulary,
        shape: Shape,
        graph: Path,
        embedding: tuple[Path, int],  # a file and an offset in it
        threads: int,
    ) -> None:
        self.identity = identity
        self.can = Capabilities(noise=noise_of(identity.precision))
        self.vocabulary = vocabulary
        self.context = shape.context
        self.threads = threads
        self.passes = self.tokens_computed = 0
        self._width = shape.width
        self._embedding = embedding[0].open("rb", buffering=0)
        self._embedding_offset = embedding[1]
        self._session = _Session(graph, threads)
        slot = (shape.layers, shape.kv_heads, shape.head_size)
        affordable = min(_ROOM_BYTES, embedding[0].stat().st_size // 3, usable_memory() // 16) // slot_bytes(*slot)
        self.room = max(SPARE_SLOTS - LONGEST_PASS // 2, min(affordable, _MOST_ROOM))
        self.walks = self.batch * (2 if self.room >= _ROOM_FOR_TWO else 1)
        reserve = self.room + LONGEST_PASS // 2 - SPARE_SLOTS
        self.pool = Pool(*slot, shape.context + SPARE_SLOTS, reserve)

    def __del__(self) -> None:
        self._embedding.close()

    def predict(self, queries: Sequence[Query], stop: Stop) -> list[Prediction]:
        rows = self.pool.answer(queries, lambda plan: self._run(plan, stop))
        return [Prediction(logits) for logits in rows]

    def predict_by_block(self, ids: Ids, stop: Stop) -> list[Prediction]:
        rows = self.pool.answer([Query(ids)], lambda plan: self._run(plan, stop, lens=True))
        return [Prediction(logits) for logits in rows]

    def focus(self) -> None:
        keep_freed_memory()
        self.pool.focus()

    def forget(self) -> None:
        self.pool.clear()

    def _run(self, plan: Pass, stop: Stop, *, lens: bool = False) -> list[Logits]:
        inputs: dict[str, NDArray[Any]] = {
            "embedded": self._embed(plan.tokens)[None],
            "positions": np.array([plan.positions], np.int64),
            **_attention_inputs(plan),
            "wanted": np.array(plan.wanted, np.int64),
            "lens": np.array(plan.wanted if lens else [], np.int64),
        }
        slices = self._session.run(inputs, self.pool, plan.lanes(), stop)
        self.passes += 1
        self.tokens_computed += len(plan.tokens)
        # Each row gets memory of its own, so that keeping one does not keep its whole batch.
        rows = [np.concatenate([part[row] for part in slices]) for row in range(len(slices[0]))]
        if not all(np.isfinite(row[0]) for row in rows):
            name = self.identity.name
            raise TokenwalkError(f"{name} gave logits that are not numbers; its weights are damaged. {_mending(name)}")
        return rows

    def _embed(self, tokens: list[int]) -> Logits:
        """Read the rows from disk: a tied table is then in memory only once, as the head."""
        rows = np.empty((len(tokens), self._width), np.float32)
        for row, token in zip(rows, tokens, strict=True):
            self._embedding.seek(self._embedding_offset + token * row.nbytes)
            self._embedding.readinto(row.data)
        return rows


class _Session:
    def __init__(self, graph: Path, threads: int) -> None:
        options = ort.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = False  # every pass has another shape
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.force_spinning_stop", "1")  # spin within a pass, never between
        options.add_session_config_entry("session.intra_op.spin_duration_us", str(_SPIN))
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        try:
            with subnormals.opening():
                self._session = ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise TokenwalkError(f"ONNX Runtime cannot load {graph}: {reason(error)}") from None
        self._heads = [output.name for output in self._session.get_outputs() if output.name.startswith("logits.")]
        self._binding = self._session.io_binding()
        self._bound: tuple[Pool, range] | None = None

    def run(self, inputs: dict[str, NDArray[Any]], pool: Pool, lanes: range, stop: Stop) -> list[Logits]:
        """Slices of the vocabulary, [rows, slice] each."""
        if (pool, lanes) != self._bound:
            self._bind(pool, lanes)
        for name, array in inputs.items():
            self._binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(array))
        for name in self._heads:
            self._binding.bind_output(name)
        options = ort.RunOptions()
        options.log_severity_level = _FATAL_ONLY
        try:
            with stop.calling(lambda: setattr(options, "terminate", True)), subnormals.flushed():
                self._session.run_with_iobinding(self._binding, options)
        except Exception as error:
            stop.check()
            raise TokenwalkError(f"the model failed: {reason(error)}") from None
        return [value.numpy() for value in self._binding.get_outputs()[-len(self._heads) :]]

    def _bind(self, pool: Pool, lanes: range) -> None:
        """Bind these lanes of the pool's buffers as both input and output, so that a pass copies none of them."""
        names = [f"{kind}.{layer}" for layer in range(len(pool.buffers) // 2) for kind in ("keys", "values")]
        self._bound = None
        for name, buffer in zip(names, pool.buffers, strict=True):
            part = buffer.array[lanes.start : lanes.stop]
            place = ("cpu", 0, np.float32, part.shape, part.ctypes.data)
            self._binding.bind_input(name, *place)
            self._binding.bind_output(f"{name}.after", *place)
        self._bound = pool, lanes


def _attention_inputs(plan: Pass) -> dict[str, NDArray[Any]]:
    """Return the inputs that sort the tokens into lanes, as export.py lists them."""
    lanes, visible = plan.lanes(), plan.visible()
    by_lane, by_token = np.zeros((*visible.shape[:2], 2), np.int64), np.zeros((1, len(plan.tokens), 2), np.int64)
    for index, rows in enumerate(plan.rows[lanes.start : lanes.stop]):
        by_lane[index, : len(rows), 1] = rows
        by_token[0, rows, 0], by_token[0, rows, 1] = index, range(len(rows))
    return {
        "by_lane": by_lane,
        "by_token": by_token,
        "counts": np.array([len(plan.rows[lane]) for lane in lanes], np.int32),
        "visible": np.where(visible, np.float32(0), _HIDDEN)[:, None],
        "last": np.array([max(plan.firsts[lane] + len(plan.rows[lane]) - 1, 0) for lane in lanes], np.int32),
        "total": np.array(visible.shape[2], np.int32),
    }


def _mending(name: str) -> str:
    return f"If the cache is damaged, `tokenwalk models remove {shlex.quote(name)}` makes the next start rebuild it."
