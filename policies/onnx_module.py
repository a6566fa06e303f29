"""A network of any design as an ONNX graph: arithmetic alone, which can be run from a stranger."""

import functools
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pydantic import Field
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule

from covey.core.files import MEGABYTE
from covey.core.jit import Array
from covey.core.options import Options, short_repr, validate

# onnxruntime reports to its makers over the network, unless it finds this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

MAX_GRAPH_BYTES, MAX_NODES, MAX_WORKING_BYTES = 1024 * MEGABYTE, 20_000, 2048 * MEGABYTE
#: Rows in one run, which bounds the memory that it needs.
_ROWS = 256
LOGITS, MEMORY_IN, MEMORY_OUT = "logits", "memory_in", "memory_out"
MAX_MEMORY = 2**16


class OnnxSettings(Options):
    graph_bytes: int = Field(ge=1, le=MAX_GRAPH_BYTES)
    #: Whether it takes "observation" and "action_mask", or else one flat "observation".
    masks: bool
    #: How many numbers it carries from one step to the next. They start an episode as zeros.
    memory: int = Field(0, ge=0, le=MAX_MEMORY)
    temperature: float = Field(1.0, ge=0)
    #: The class that was traced, for people to read.
    traced_from: str = ""


class OnnxModule(TorchRLModule):
    """Gives logits, and does not learn. Its state is the graph's bytes."""

    def setup(self) -> None:
        settings = validate(OnnxSettings, self.model_config, "ONNX setting")
        self._graph, self._session = np.zeros(settings.graph_bytes, np.uint8), None
        self._memory = settings.memory

    def get_initial_state(self) -> dict[str, torch.Tensor]:
        return {"memory": torch.zeros(self._memory)} if self._memory else {}

    def get_state(self, *arguments: Any, **named: Any) -> dict[str, Array]:
        return {"graph": self._graph}

    def set_state(self, state: Mapping[str, Array]) -> None:
        self._session = _open(state["graph"].tobytes())
        self._graph = state["graph"]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        given = inputs_by_name(batch[Columns.OBS])
        if not self._memory:
            return {Columns.ACTION_DIST_INPUTS: self._run(given, [LOGITS])[0]}
        # It only plays, so its sequences have one step.
        given = {name: column[:, 0] for name, column in given.items()}
        before = batch[Columns.STATE_IN]["memory"]
        logits, after = self._run(given | {MEMORY_IN: before}, [LOGITS, MEMORY_OUT])
        if after.shape != before.shape:
            raise _unfit("its memory changes shape")
        return {Columns.ACTION_DIST_INPUTS: logits[:, None], Columns.STATE_OUT: {"memory": after}}

    def _run(self, given: dict[str, torch.Tensor], outputs: list[str]) -> list[torch.Tensor]:
        session = self._session = self._session or _open(self._graph.tobytes())
        count, parts = len(given["observation"]), []
        try:
            inputs = {own.name: _as_input(given[own.name], own) for own in session.get_inputs()}
            for start in range(0, count, _ROWS):
                rows = {name: array[start : start + _ROWS] for name, array in inputs.items()}
                parts.append(session.run(outputs, rows))
            found = [np.concatenate(own, dtype=np.float32) for own in zip(*parts, strict=True)]
        except Exception as error:  # onnxruntime's errors share no other base
            if "Available memory of" in str(error):
                most = MAX_WORKING_BYTES // MEGABYTE
                raise _unfit(f"it needs more than {most:,} MB of working memory") from None
            raise _unfit(f"it fails with {short_repr(str(error))}") from None
        return [torch.from_numpy(own) for own in found]


def inputs_by_name(observations: Any) -> dict[str, Any]:
    return observations if isinstance(observations, dict) else {"observation": observations}


def _as_input(tensor: torch.Tensor, wanted: Any) -> Array:
    name = wanted.type.removeprefix("tensor(").removesuffix(")")
    return tensor.numpy().astype("float32" if name == "float" else name, copy=False)


def _unfit(cause: str) -> ValueError:
    return ValueError(f"the ONNX graph cannot be played: {cause}; export the policy again")


def _open(data: bytes) -> Any:
    import onnxruntime

    _check(data)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    options.add_session_config_entry("session.load_model_format", "ONNX")
    options.add_session_config_entry("session.use_env_allocators", "1")
    _limit_memory()
    # The optimiser works out constants as it loads, outside that limit.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise _unfit(f"it does not load ({short_repr(str(error))})") from None


@functools.cache
def _limit_memory() -> None:
    import onnxruntime as ort

    memory = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({"max_mem": MAX_WORKING_BYTES}))


def _check(data: bytes) -> None:
    """Only standard operators, each run once, on data that is in `data`."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.ModelProto.FromString(data)
    except DecodeError:
        raise _unfit("it is damaged") from None
    graph, kinds = model.graph, onnx.AttributeProto
    if len(graph.node) > MAX_NODES:
        raise _unfit(f"it has more than {MAX_NODES:,} operations")
    if model.functions or model.training_info or graph.sparse_initializer:
        raise _unfit("it has functions, training steps or sparse tensors")
    tensors = list(graph.initializer)
    for node in graph.node:
        if node.domain or not onnx.defs.has(node.op_type):
            raise _unfit(f"{short_repr(node.op_type)} is not a standard operator")
        for own in node.attribute:
            if own.HasField("g") or own.graphs or own.type in (kinds.GRAPH, kinds.GRAPHS):
                raise _unfit(f"its {node.op_type} is a loop or a branch")
            if own.HasField("sparse_tensor") or own.sparse_tensors:
                raise _unfit("it has sparse tensors")
            tensors += [own.t, *own.tensors]
    if any(t.external_data or t.data_location != onnx.TensorProto.DEFAULT for t in tensors):
        raise _unfit("it names another file")
