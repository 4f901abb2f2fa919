"""Podman, rootless or not, through its command line: no service need be running."""

import json
import os
from contextlib import suppress
from typing import ClassVar

from harness.errors import Unavailable
from harness.machine.runners import engine
from harness.machine.runners.base_image import build_context
from harness.machine.runners.engine import CommandLineEngine, Connection, ContainerSpec, GpuRoute, mount_option

_OPTIONS = (
    "--interactive",
    "--rm",
    "--pull=never",
    "--init=false",
    "--pid=private",
    "--network=none",
    "--http-proxy=false",
    "--env-host=false",
    "--read-only",
    "--cap-drop=all",
    "--security-opt=no-new-privileges",
    "--security-opt=label=disable",
    "--log-driver=none",
    "--no-healthcheck",
    "--workdir=/",
    f"--shm-size={engine.SHARED_MEMORY}",
    f"--hostname={engine.LABEL}",
    f"--label={engine.LABEL}",
)


class Podman(CommandLineEngine):
    name = "podman"
    gpu_routes: ClassVar = {"nvidia": (GpuRoute.CDI, GpuRoute.NODES), "amd": (GpuRoute.NODES,)}

    def find_image(self, image: str) -> str | None:
        # Any other fault shows itself in the pull or build that follows.
        with suppress(Unavailable):
            return "sha256:" + self.call(["image", "inspect", "--format={{.Id}}", "--", image], "find it")
        return None

    def pull(self, image: str) -> None:
        self.call(["pull", "--quiet", "--", qualified(image)], f"pull {image}")

    def build_base(self, tag: str) -> None:
        arguments = ["build", "--quiet", "--network=none", f"--tag={tag}", "-"]
        self.call(arguments, f"build {tag}", build_context(self._progress))

    def start(self, spec: ContainerSpec) -> Connection:
        return self.connect(run_arguments(spec), os.environ)


def run_arguments(spec: ContainerSpec) -> list[str]:
    # Rootless or not, the container's root is the caller.
    arguments = ["run", *_OPTIONS, "--user=0:0", f"--entrypoint={json.dumps(spec.argv[:1])}"]
    arguments += [f"--env={name}={value}" for name, value in spec.env.items()]
    if spec.needs_tmp:
        arguments.append(f"--tmpfs=/tmp:{engine.TMP_OPTIONS}")
    if spec.privileged:
        arguments += [f"--cap-add={capability}" for capability in engine.PROFILING_CAPABILITIES]
    if spec.device_groups and os.getuid():
        # A rootless container cannot name the host's groups; it can only keep the caller's.
        arguments.append("--group-add=keep-groups")
    arguments += [mount_option(bind, read_only="ro=true") for bind in spec.binds]
    devices = [engine.CDI_DEVICE] if spec.route is GpuRoute.CDI else spec.devices
    return [*arguments, *(f"--device={device}" for device in devices), "--", spec.image, *spec.argv[1:]]


def qualified(image: str) -> str:
    """Docker's reading of a short name: Podman would ask which registry is meant."""
    first, slash, _ = image.partition("/")
    names_registry = slash and ("." in first or ":" in first or first == "localhost")
    return image if names_registry else f"docker.io/{image}"
