"""A stand-in for a CUDA device, on a PyTorch without one.

Its tensors are CPU tensors whose storage is marked. Like a real card, it refuses to mix them with
the host's, to show them to numpy, and to read them while a graph is recorded. A graph replays the
recorded operations on the recorded memory, and a copy to the host holds rubbish until it is waited
for. It knows nothing of a real card's kernels, speed or streams.
"""

import contextlib
import os
import weakref
from pathlib import Path
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

CUDA = torch.device("cuda", 0)
_READS = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "is_nonzero"}
_TAKE_HOST_TENSORS = {"copy_", "index", "index_put_", "_has_compatible_shallow_copy_type"}
_PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False}


def environment():
    """With these variables, a process and its children have a stand-in card."""
    here = str(Path(__file__).parent)
    paths = {name: [here, os.environ.get(name)] for name in ("PYTHONPATH", "PATH")}
    return {name: os.pathsep.join(filter(None, parts)) for name, parts in paths.items()}


def _tensors(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def _is(tensor, mark):
    return getattr(tensor.untyped_storage(), mark, False)


def _names_cuda(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class Card:
    def __init__(self, memory):
        self.memory, self.used, self.peak = memory, 0, 0
        self.waits = 0  # times that the host waited for all queued work
        self.downloads = []  # (where to, what), that nobody has waited for
        self.recording = None
        self.making = False  # whether new tensors are the device's

    def take(self, tensor):
        storage = tensor.untyped_storage()
        if not _is(tensor, "on_device"):
            if self.used + storage.nbytes() > self.memory:
                raise torch.OutOfMemoryError("CUDA out of memory")
            storage.on_device = True
            self.used += storage.nbytes()
            self.peak = max(self.peak, self.used)
            weakref.finalize(storage, self._free, storage.nbytes())
        return tensor

    def _free(self, size):
        self.used -= size

    def wait(self, why="a wait"):
        if self.recording:
            raise RuntimeError(f"operation not permitted when stream is capturing: {why}")
        self.waits += 1
        self.deliver(self.downloads)

    def deliver(self, downloads):
        with _disable_current_modes():
            while downloads:
                torch.Tensor.copy_(*downloads.pop(0))


class _Calls(TorchFunctionMode):
    """What Python sees: devices, moves and pinned memory."""

    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_function__(self, function, types, args=(), kwargs=None):
        card, kwargs, name = self.card, dict(kwargs or {}), getattr(function, "__name__", "")
        here = [_is(each, "on_device") for each in _tensors(args, kwargs)]
        if name == "__get__" and here[0] and function.__self__.__name__ in _PROPERTIES:
            return _PROPERTIES[function.__self__.__name__]
        if name in ("numpy", "__array__") and here[0]:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name == "tolist" and here[0]:
            card.wait(name)
        if name == "__deepcopy__" and here[0]:
            return args[0].detach().clone()
        if name == "pin_memory":
            return self._pinned(args[0].clone())
        if name in ("to", "cpu", "cuda"):
            places = [name, *args[1:2], kwargs.get("device")]
            if any(map(_names_cuda, places)) or "cpu" in [
                str(p) for p in places if not _tensors(p)
            ]:
                return self._move(name, any(map(_names_cuda, places)), args, kwargs)

        pinned, to_device = kwargs.pop("pin_memory", False), any(here)
        if kwargs.get("device") is not None:
            to_device = _names_cuda(kwargs["device"])
            kwargs["device"] = "cpu" if to_device else kwargs["device"]
        if to_device and name in ("tensor", "as_tensor", "new_tensor"):
            card.wait("a copy from the host")
        with (
            mock.patch.object(card, "making", to_device) if to_device else contextlib.nullcontext()
        ):
            result = function(*args, **kwargs)
        return self._pinned(result) if pinned else result

    def _move(self, name, to_device, args, kwargs):
        tensor, copy = args[0], kwargs.pop("copy", False)
        _, dtype, non_blocking, layout = (None,) * 4
        if name == "to":
            _, dtype, non_blocking, layout = torch._C._nn._parse_to(*args[1:], **kwargs)
        if _is(tensor, "on_device") == to_device:
            return tensor.to("cpu", dtype, copy=copy, memory_format=layout)
        with _disable_current_modes():
            moved = torch.empty_like(tensor, dtype=dtype, memory_format=layout)
        return (self.card.take(moved) if to_device else moved).copy_(tensor, bool(non_blocking))

    @staticmethod
    def _pinned(tensor):
        tensor.untyped_storage().pinned = True
        return tensor


class _Kernels(TorchDispatchMode):
    """What the device sees, of the backward pass too."""

    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        card, kwargs, name = self.card, kwargs or {}, operation.overloadpacket.__name__
        inputs = _tensors(args, kwargs)
        here = [_is(each, "on_device") for each in inputs]
        made_here = card.making and (not inputs or name == "lift_fresh")
        if not (any(here) or made_here):
            return operation(*args, **kwargs)
        if name == "copy_" and not all(here):
            return self._transfer(*args)
        if name in _READS:
            card.wait(name)
        strays = [
            each for each, is_here in zip(inputs, here, strict=True) if each.ndim and not is_here
        ]
        if strays and not made_here and name not in _TAKE_HOST_TENSORS:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")

        step = card.recording and card.recording.before(operation, args, kwargs)
        result = operation(*args, **kwargs)
        outputs = [card.take(each) for each in _tensors(result)]
        if step:
            step.extend(each.detach() for each in outputs)
        return result

    def _transfer(self, target, source, non_blocking=False):
        to_host = _is(source, "on_device")
        if self.card.recording or not (
            non_blocking and _is(target if to_host else source, "pinned")
        ):
            if source.numel():
                self.card.wait("a copy between the host and the device")
        elif to_host:
            self.card.downloads.append((target.detach(), torch.empty_like(source).copy_(source)))
            return target.fill_(torch.nan if target.is_floating_point() else 99)
        return target.copy_(source)


class _Graph:
    def __init__(self):
        self.steps, self.undo = [], []

    def before(self, operation, args, kwargs):
        """Returns the list for the outputs, unless the operation only makes a view."""
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return None
        given = dict(zip((each.name for each in operation._schema.arguments), args, strict=False))
        for each in operation._schema.arguments:
            if each.alias_info and each.alias_info.is_write:
                written = _tensors((given | kwargs).get(each.name))
                self.undo += [(tensor.detach(), tensor.detach().clone()) for tensor in written]
        # A number on the host is fixed as it is now.
        fixed = tree_map_only(
            torch.Tensor,
            lambda each: each.detach() if _is(each, "on_device") else each.clone(),
            (args, kwargs),
        )
        self.steps.append(step := [operation, *fixed])
        return step

    def replay(self):
        with _plainly():
            for operation, args, kwargs, *outputs in self.steps:
                results = _tensors(operation(*args, **kwargs))
                for output, result in zip(outputs, results, strict=True):
                    if output.data_ptr() != result.data_ptr():
                        output.copy_(result)


@contextlib.contextmanager
def _plainly():
    with (
        torch._C.DisableTorchFunction(),
        _disable_current_modes(),
        torch.no_grad(),
        torch._C._DisableAutocast(),
    ):
        yield


def _cuda_module(card):
    @contextlib.contextmanager
    def graph(recorded, stream=None):
        card.wait()
        try:
            with mock.patch.object(card, "recording", recorded):
                yield
        finally:  # recording runs nothing
            with _plainly():
                while recorded.undo:
                    torch.Tensor.copy_(*recorded.undo.pop())

    class Event:
        """Its work is done by the second time that it is asked about."""

        def __init__(self, blocking=False):
            self.asked = False

        def record(self):
            self.downloads, card.downloads = card.downloads, []

        def query(self):
            if self.asked:
                self.synchronize()
            self.asked = True
            return not self.downloads

        def synchronize(self):
            card.deliver(self.downloads)

    return {
        "init": lambda: None,
        "device_count": lambda: 1,
        "get_device_name": lambda *_: "stand-in",
        "is_bf16_supported": lambda **_: False,
        "mem_get_info": lambda: (card.memory - card.used, card.memory),
        "memory_reserved": lambda: card.used,
        "max_memory_reserved": lambda: card.peak,
        "reset_peak_memory_stats": lambda: setattr(card, "peak", card.used),
        "get_rng_state": lambda _: None,
        "set_rng_state": lambda *_: None,
        "synchronize": card.wait,
        "Stream": object,
        "stream": contextlib.nullcontext,
        "Event": Event,
        "CUDAGraph": _Graph,
        "graph": graph,
    }


@contextlib.contextmanager
def plugged_in(memory=8 * 10**9):
    """For this thread. Yields the card."""
    card, optimiser = Card(memory), torch.optim.Optimizer
    autocast, is_autocast = torch.autocast.__init__, torch.is_autocast_enabled
    group = optimiser._group_tensors_by_device_and_dtype

    def group_by_device(lists, **options):
        groups = group(lists, **options)
        return {(lists[0][0].device, dtype): members for (_, dtype), members in groups.items()}

    def check_capturable(self):
        if card.recording and not all(each["capturable"] for each in self.param_groups):
            raise RuntimeError("param_groups' capturable is False")

    with (
        mock.patch.multiple(torch.cuda, **_cuda_module(card)),
        mock.patch.object(
            torch.autocast,
            "__init__",
            lambda self, device_type, *more, **options: autocast(self, "cpu", *more, **options),
        ),
        mock.patch.multiple(torch, is_autocast_enabled=lambda *_: is_autocast("cpu")),
        mock.patch.multiple(
            optimiser,
            _group_tensors_by_device_and_dtype=staticmethod(group_by_device),
            _accelerator_graph_capture_health_check=check_capturable,
        ),
        mock.patch.object(torch.nn.utils.clip_grad, group.__name__, group_by_device),
        _Kernels(card),
        _Calls(card),
    ):
        yield card
