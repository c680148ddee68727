"""A local run contacts nothing, listens on loopback only, and writes nothing to the user's home."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import LAUNCH, environment

# Runs in a network namespace that has only loopback. Every proxy setting points at its own mock,
# and RAY_ADDRESS does too: a run that nobody asked to join a cluster must not try.
WATCHER = """
import fcntl, json, os, socket, struct, subprocess, sys, threading, time
import psutil

fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 1))  # SIOCSIFFLAGS, up
mock, heard, listening = socket.create_server(("127.0.0.1", 0)), [], set()

def listen():
    while True:
        connection = mock.accept()[0]
        heard.append("a connection")
        heard.append(connection.recv(200).decode(errors="replace"))

threading.Thread(target=listen, daemon=True).start()
address = f"127.0.0.1:{mock.getsockname()[1]}"
proxies = dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY"], f"http://{address}")
settings = {key: value for key, value in os.environ.items() if key.lower() != "no_proxy"}
settings |= proxies | {"RAY_ADDRESS": address}
run = subprocess.Popen(sys.argv[1:], env=settings, stdout=sys.stderr)
while run.poll() is None:
    listening |= {c.laddr.ip for c in psutil.net_connections() if c.status == "LISTEN"}
    time.sleep(0.1)
unroutable = [line.split() for line in open("/proc/net/snmp") if line.startswith("Ip:")]
no_route = int(dict(zip(*unroutable))["OutNoRoutes"])
print(json.dumps([run.returncode, heard, sorted(listening), no_route]))
"""

# Ray was imported first, as in a notebook; two runs follow each other, and change nothing.
NOTEBOOK = """
import os, signal, ray, torch, qfleet
def surroundings():
    return dict(os.environ), os.getcwd(), signal.getsignal(signal.SIGTERM), torch.get_num_threads()
qfleet.train("FrozenLake", tabular=True, episodes=1)
qfleet.train("FrozenLake", deterministic=True, steps=100)
before = surroundings()
for _ in range(2):
    assert qfleet.train("CartPole", steps=1200).updates
    assert not ray.is_initialized()
    assert surroundings() == before
"""

UNSHARE = ["unshare", "--net", "--map-root-user"]


def can_unshare():
    return sys.platform == "linux" and subprocess.run([*UNSHARE, "true"]).returncode == 0


@pytest.mark.skipif(not can_unshare(), reason="needs network namespaces")
@pytest.mark.parametrize(
    "command",
    [
        pytest.param(
            [*LAUNCH, "--env=CartPole", "--steps=2000", "--tensorboard", "--learners=2"], id="cli"
        ),
        pytest.param([sys.executable, "-c", NOTEBOOK], id="notebook", marks=pytest.mark.slow),
    ],
)
def test_a_local_run_is_private(command):
    home = Path("home").absolute()
    home.mkdir()
    plain = {
        key: value for key, value in environment().items() if not key.startswith(("RAY_", "XDG_"))
    }
    done = subprocess.run(
        [*UNSHARE, sys.executable, "-c", WATCHER, *command],
        env=plain | {"HOME": str(home)},
        capture_output=True,
        text=True,
    )
    status, heard, listening, no_route = json.loads(done.stdout)
    assert status == 0, done.stderr
    assert heard == []
    assert no_route == 0  # the kernel counts each try to reach anything else
    assert set(listening) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert list(home.rglob("*")) == []
