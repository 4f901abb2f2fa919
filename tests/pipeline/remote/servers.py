"""A real sshd and a real one-node Slurm, on loopback, with all of their keys and state in a temporary folder."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.engines import eventually, short_folder
from tests.projects import REPOSITORY

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"


def find(program, package):
    return shutil.which(program, path=PATH) or pytest.skip(f"needs {program}, from the package {package}")


def free_ports(number):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(number)]


@contextmanager
def daemon(argv, log, is_ready, env=None):
    with log.open("wb") as output, subprocess.Popen(argv, env=env, stdout=output, stderr=output) as process:
        try:
            eventually(lambda: process.poll() is not None or is_ready(), seconds=120)
            assert process.poll() is None and is_ready(), log.read_text()
            yield
        finally:
            process.terminate()


@dataclass
class Sshd:
    folder: Path
    port: int

    @property
    def address(self):
        return f"ssh://{getpass.getuser()}@127.0.0.1:{self.port}"

    def client(self, key="user"):
        """An ssh command line that reads nothing of the user's own."""
        options = [
            f"UserKnownHostsFile={self.folder}/known",
            "IdentitiesOnly=yes",
            "IdentityAgent=none",
            "BatchMode=yes",
        ]
        return shlex.join(["ssh", "-F", "none", "-i", f"{self.folder}/{key}", *(f"-o{each}" for each in options)])


@contextmanager
def private_sshd():
    program = find("sshd", "openssh-server")
    if os.getuid() == 0:
        # Its compiled-in jail, which the system's service would make.
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    with short_folder() as folder:
        [port] = free_ports(1)
        for key in ("host", "user", "stranger"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
        (folder / "home").mkdir()
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            "PidFile none\nStrictModes no\nUsePAM no\nAuthenticationMethods publickey\nDisableForwarding yes\n"
            f"PermitUserRC no\nSetEnv HOME={folder}/home\n"
        )
        log = folder / "log"
        with daemon([program, "-D", "-e", "-f", folder / "sshd_config"], log, lambda: "listening" in log.read_text()):
            yield Sshd(folder, port)


def write_far_command(path, env, before=""):
    """A cuda-evidence with a machine's own environment, which ssh does not carry."""
    settings = [f"{name}={value}" for name, value in {"PYTHONPATH": REPOSITORY, **env}.items()]
    argv = [
        "env",
        *settings,
        sys.executable,
        "-m",
        "tests.pipeline.remote.gpu_double" if "GPU_DOUBLE" in env else "harness",
    ]
    path.write_text(f'#!/bin/sh\n{before}\nexec {shlex.join(argv)} "$@"\n')
    path.chmod(0o755)
    return shlex.quote(str(path))


_SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MessageTimeout=60
ReturnToService=2
GresTypes=gpu
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:1
PartitionName=main Nodes=node Default=YES MaxTime=60
PartitionName=cards Nodes=node MaxTime=60
PartitionName=urgent Nodes=node PriorityTier=2
"""


@dataclass
class Cluster:
    env: dict

    def call(self, *argv):
        return subprocess.run(argv, env=self.env, capture_output=True, text=True, check=False).stdout

    def jobs(self):
        """The ids of those that are queued or running."""
        return self.call("squeue", "--noheader", "--format=%i").split()


@contextmanager
def private_slurm():
    """It has no accounting, and its one GPU is only a name to schedule by."""
    munged, slurmctld, slurmd = find("munged", "munge"), find("slurmctld", "slurmctld"), find("slurmd", "slurmd")
    find("sbatch", "slurm-client")
    if os.getuid() != 0:
        pytest.skip("needs root, to start slurmd")
    host = socket.gethostname().partition(".")[0]
    # Slurm listens either everywhere or on the address of the machine's name.
    if socket.gethostbyname(socket.gethostname()) != "127.0.0.1":
        pytest.skip("needs the machine's name to resolve to 127.0.0.1, to keep Slurm on loopback")
    with short_folder() as folder, ExitStack() as stack:
        for name in ("state", "spool"):
            (folder / name).mkdir()
        (folder / "munge.key").touch(mode=0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "slurm.conf").write_text(_SLURM_CONF.format(host=host, ports=free_ports(2), folder=folder))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")
        cluster = Cluster({"PATH": PATH, "SLURM_CONF": str(folder / "slurm.conf")})

        def start(argv, is_ready):
            stack.enter_context(daemon(argv, folder / f"{Path(argv[0]).name}.log", is_ready, cluster.env))

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start([munged, "--foreground", f"--socket={folder}/munge.socket", *files], (folder / "munge.socket").exists)
        start([slurmctld, "-D"], lambda: "UP" in cluster.call("scontrol", "ping"))
        start([slurmd, "-D", "-N", "node"], lambda: cluster.call("sinfo", "-h", "-pmain", "-o%t").strip() == "idle")
        try:
            yield cluster
        finally:
            cluster.call("scancel", "--user=root")
            eventually(lambda: not cluster.jobs())
