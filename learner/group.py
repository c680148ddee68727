"""What learners that train one network exchange. Each has its own columns of every minibatch."""

import contextlib
import os
import socket
from collections.abc import Iterator, Sequence

import psutil
import torch
from torch import Tensor, distributed

from learner.hardware import GroupError

_LOOPBACK = "127.0.0.1"


class Group:
    """A learner that is alone, and so exchanges nothing."""

    rank = 0

    def own(self, count: int) -> slice:
        """This learner's `count` columns, among a whole minibatch's."""
        return slice(self.rank * count, (self.rank + 1) * count)

    def whole(self, part: Tensor, dim: int) -> Tensor:
        """Every learner's `part`, joined along the minibatch's dimension."""
        return part

    def average_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Each then has the gradient of the whole minibatch's mean loss."""


Rendezvous = str | tuple[str, int]  # a file, or the first learner's address and port


def listen(host: str, file: str) -> tuple[Rendezvous, distributed.Store]:
    """For the first learner, whose address is `host`.

    On loopback they meet in the file, since a TCPStore asks DNS for the name of each client.
    """
    if host == _LOOPBACK:
        return file, connect(file)
    server = socket.create_server((host, 0))  # left to itself, it would listen on all addresses
    port = server.getsockname()[1]
    return (host, port), distributed.TCPStore(
        host, port, is_master=True, wait_for_workers=False, master_listen_fd=server.detach()
    )


def connect(rendezvous: Rendezvous) -> distributed.Store:
    if isinstance(rendezvous, str):
        return distributed.FileStore(rendezvous)
    with _as_group_error():
        return distributed.TCPStore(*rendezvous)


class ProcessGroup(Group):
    """Over NCCL between GPUs and Gloo between CPUs. Raises GroupError when a learner is gone."""

    def __init__(
        self, store: distributed.Store, rank: int, size: int, host: str, device: str
    ) -> None:
        """`host` is this learner's own address."""
        self.rank, self._size = rank, size
        self._flat: Tensor | None = None
        self._gradients: list[Tensor] = []
        _keep_to(host)
        with _as_group_error():
            backend = "nccl" if device == "cuda" else "gloo"
            distributed.init_process_group(backend, store=store, rank=rank, world_size=size)

    def whole(self, part: Tensor, dim: int) -> Tensor:
        part = part.contiguous()
        parts = [torch.empty_like(part) for _ in range(self._size)]
        with _as_group_error():
            distributed.all_gather(parts, part)
        return torch.cat(parts, dim)

    def average_gradients(self, parameters: Sequence[Tensor]) -> None:
        """In one collective. A parameter that this learner's samples did not reach adds zeros."""
        if self._flat is None:
            sizes = [parameter.numel() for parameter in parameters]
            self._flat = parameters[0].new_empty(sum(sizes))
            self._gradients = [
                piece.as_strided(parameter.shape, torch.empty_like(parameter).stride())
                for piece, parameter in zip(torch.split(self._flat, sizes), parameters, strict=True)
            ]
        for parameter, gradient in zip(parameters, self._gradients, strict=True):
            if parameter.grad is None:
                gradient.zero_()
            else:
                torch.mul(parameter.grad, 1 / self._size, out=gradient)
            parameter.grad = gradient
        with _as_group_error():
            distributed.all_reduce(self._flat)


def _keep_to(host: str) -> None:
    """Collectives use the interface of this address. On a cluster, the site may name another."""
    interfaces = psutil.net_if_addrs().items()
    names = [name for name, bound in interfaces if any(each.address == host for each in bound)]
    wanted = dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], names[0]) if names else {}
    if host == _LOOPBACK:
        os.environ.update(wanted, NCCL_NET="Socket")
    else:
        os.environ.update(wanted | os.environ)


@contextlib.contextmanager
def _as_group_error() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # Gloo raises nothing narrower
        raise GroupError(str(error).strip().splitlines()[0]) from error
