"""Writes a policy as ONNX."""

import logging
import warnings
from pathlib import Path

import torch

from learner.inference import Inference
from qfleet.policy import Policy
from qfleet.storage.outputs import write_atomically

_OPSET = 18


def write_onnx(policy: Policy, target: Path) -> str:
    """Returns the model's signature, in words."""
    spec = policy.network
    network = Inference(spec, policy.weights).network.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    example = torch.zeros(2, *spec.obs_shape, dtype=torch.uint8 if spec.pixels else torch.float32)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (example,),
            input_names=["obs"],
            output_names=["q_values"],
            dynamic_shapes=[{0: torch.export.Dim("batch")}],
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.model.metadata_props.update(env=policy.env.name, protocol=policy.env.protocol)
    write_atomically(target, program.model_proto.SerializeToString())
    dtype = "uint8" if spec.pixels else "float32"
    shape = ", ".join(map(str, spec.obs_shape))
    return f"obs {dtype} [B, {shape}] to q_values float32 [B, {spec.actions}]"
