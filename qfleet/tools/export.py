"""Writes a policy as ONNX."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch

from learner.inference import Inference
from qfleet.policy import Policy
from qfleet.storage.outputs import write_atomically
from qfleet.tools.onnx_model import EncodedModel

_OPSET = 18


def write_onnx(policy: Policy, target: Path) -> str:
    """Returns the model's signature, in words."""
    spec = policy.network
    network = Inference(spec, policy.weights).network.to(memory_format=torch.contiguous_format)
    model: torch.nn.Module = network
    dtype = torch.uint8 if spec.pixels else torch.float32
    inputs, outputs = {"obs": torch.zeros(2, *spec.obs_shape, dtype=dtype)}, ["q_values"]
    if spec.encoding:
        model = encoded = EncodedModel(network, spec.encoding).eval()
        inputs, outputs = encoded.inputs, encoded.outputs
    batch = torch.export.Dim("batch")
    shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for example in inputs.values():
        shapes[example] = {0: batch}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=shapes.dynamic_shapes(model, tuple(inputs.values())),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.model.metadata_props.update(env=policy.env.name, protocol=policy.env.protocol)
    write_atomically(target, program.model_proto.SerializeToString())
    taken = ", ".join(
        f"{name} {str(x.dtype).removeprefix('torch.')} [{', '.join(['B', *map(str, x.shape[1:])])}]"
        for name, x in inputs.items()
    )
    return f"{taken} to {', '.join([f'q_values float32 [B, {spec.actions}]', *outputs[1:]])}"
