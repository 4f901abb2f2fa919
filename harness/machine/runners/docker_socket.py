"""Find the local Docker engine without the SDK, whose import takes longer than a cached verify."""

import hashlib
import json
import os
import socket
import struct
import sys
from pathlib import Path

from msgspec import Struct

from harness.errors import Unavailable

_DEFAULT_ADDRESS = "unix:///var/run/docker.sock"
_OR_HOST = "or use --runner host"


class DockerSocket(Struct, frozen=True):
    address: str
    # The engine runs outside our own container, so its paths are probably not ours.
    foreign: bool


def find_docker() -> DockerSocket:
    address = os.environ.get("DOCKER_HOST") or _context_address()
    if not address.startswith("unix://"):
        raise Unavailable(
            f"the Docker engine at {address} is not on a local socket, so it cannot mount this machine's files",
            f"point DOCKER_HOST at a unix:// socket, {_OR_HOST}",
        )
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(5)
            connection.connect(address.removeprefix("unix://"))
            connection.sendall(b"GET /_ping HTTP/1.0\r\n\r\n")
            if connection.recv(4096).split()[1:2] == [b"200"]:
                return DockerSocket(address, _is_foreign(connection))
        reason = "it is not ready"
    except PermissionError as error:
        raise Unavailable(
            f"this user may not use the Docker engine at {address}", f"join the docker group, {_OR_HOST}"
        ) from error
    except OSError as error:
        reason = error.strerror or str(error)
    raise Unavailable(f"no Docker engine answers at {address} ({reason})", f"start one or set DOCKER_HOST, {_OR_HOST}")


def _context_address() -> str:
    """As `docker context use` left it."""
    try:
        folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
        name = os.environ.get("DOCKER_CONTEXT") or json.loads((folder / "config.json").read_bytes())["currentContext"]
        context = folder / "contexts" / "meta" / hashlib.sha256(name.encode()).hexdigest() / "meta.json"
        return str(json.loads(context.read_bytes())["Endpoints"]["docker"]["Host"])
    except (OSError, ValueError, LookupError, TypeError, RuntimeError):
        return _DEFAULT_ADDRESS


def _is_foreign(connection: socket.socket) -> bool:
    if sys.platform != "linux":
        return True
    # A process outside our PID namespace has the id 0.
    pid, _, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(pid == 0)
