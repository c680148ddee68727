"""Several hosts on one machine: network namespaces on a bridge, with no route to anything else.

Needs root and iproute2.
"""

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import psutil


def _ip(*words: str) -> str:
    return subprocess.check_output(["ip", *words], text=True)


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    def start(self, *command: object, **options: Any) -> "subprocess.Popen[str]":
        words = ["nsenter", f"--net=/run/netns/{self.namespace}", *map(str, command)]
        return subprocess.Popen(words, text=True, **options)

    def run(self, *command: object, **options: Any) -> str:
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        output = process.communicate()[0]
        if process.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{output}")
        return output

    def wire_bytes(self) -> tuple[int, int]:
        """Sent and received so far."""
        stats = json.loads(_ip("-n", self.namespace, "-j", "-s", "link", "show", "eth0"))[0][
            "stats64"
        ]
        return stats["tx"]["bytes"], stats["rx"]["bytes"]

    def power_off(self) -> None:
        """Kill what runs in this namespace, all of which we started."""
        for pid in _ip("netns", "pids", self.namespace).split():
            with contextlib.suppress(psutil.NoSuchProcess):
                psutil.Process(int(pid)).kill()


@contextlib.contextmanager
def network(count: int) -> Iterator[list[Host]]:
    hub = f"qfleet-{os.getpid()}"
    hosts = [Host(f"{hub}-{index}", f"10.77.0.{index + 1}") for index in range(count)]
    with contextlib.ExitStack() as stack:
        for namespace in (hub, *(host.namespace for host in hosts)):
            _ip("netns", "add", namespace)
            stack.callback(_ip, "netns", "delete", namespace)
        _ip("-n", hub, "link", "add", "bridge0", "up", "type", "bridge")
        for index, host in enumerate(hosts):
            stack.callback(host.power_off)
            peer = ("peer", "name", "eth0", "netns", host.namespace)
            _ip(
                "-n",
                hub,
                "link",
                "add",
                f"port{index}",
                "up",
                "master",
                "bridge0",
                "type",
                "veth",
                *peer,
            )
            _ip("-n", host.namespace, "address", "add", f"{host.address}/24", "dev", "eth0")
            for link in ("lo", "eth0"):
                _ip("-n", host.namespace, "link", "set", link, "up")
        yield hosts
