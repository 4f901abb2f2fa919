"""Conda packages: choosing, fetching and linking them, with no conda on the machine."""

import asyncio
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import rattler
import requests

from harness.errors import Unavailable
from harness.locations import cache_folder
from harness.toolkits.packages import CONDA_CHANNEL, Package

MIRROR_VARIABLE = "CUDA_EVIDENCE_CONDA_MIRROR"
_REMEDY = f"check the network, or name a mirror in {MIRROR_VARIABLE}"
_SUBDIRS = ("linux-64", "noarch")
# The oldest system that a lock must work on.
_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}


def solve(specs: Sequence[str], constraints: Sequence[str] = ()) -> tuple[Package, ...]:
    """The newest packages that meet `specs`, with all that they depend on."""
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in _SYSTEM.items()
    ]
    solving = rattler.solve(
        [_channel(CONDA_CHANNEL)], specs, _gateway(), _SUBDIRS, virtual_packages=system, constraints=constraints
    )
    try:
        return tuple(map(_pin, asyncio.run(solving)))
    except rattler.exceptions.SolverError as error:
        raise Unavailable(f"{CONDA_CHANNEL} has no set of packages for {', '.join(specs)}", str(error)) from error
    except rattler.exceptions.GatewayError as error:
        raise Unavailable(f"cannot read the index of {CONDA_CHANNEL}", _REMEDY) from error


def releases(name: str) -> list[Package]:
    """Every build of a package, oldest first."""
    try:
        found = asyncio.run(_gateway().query([_channel(CONDA_CHANNEL)], _SUBDIRS, [name], recursive=False))
    except rattler.exceptions.GatewayError as error:
        raise Unavailable(f"cannot read the index of {CONDA_CHANNEL}", _REMEDY) from error
    records = [record for subdir in found for record in subdir]
    return [_pin(record) for record in sorted(records, key=lambda record: (record.version, record.build_number))]


def fetch(package: Package, destination: Path, advance: Callable[[int], None]) -> None:
    address = f"{_channel(package.channel).base_url}{package.subdir}/{package.file_name}"
    try:
        with requests.get(address, stream=True, timeout=120) as response, destination.open("wb") as file:
            response.raise_for_status()
            for chunk in response.iter_content(1 << 20):
                advance(file.write(chunk))
    except requests.RequestException as error:
        raise Unavailable(f"cannot download {package.file_name}: {type(error).__name__}", _REMEDY) from error


def link(archives: Sequence[Path], prefix: Path, scratch: Path, seen_at: Path) -> None:
    """Unpack archives into `prefix`, to work when found at `seen_at`. No package's script is run."""

    async def link_all() -> None:
        records = [await rattler.RepoDataRecord.from_package_archive(archive) for archive in archives]
        await rattler.install(
            records,
            prefix,
            cache_dir=scratch,
            execute_link_scripts=False,
            show_progress=False,
            alternative_target_prefix=seen_at,
        )

    try:
        asyncio.run(link_all())
    except (rattler.exceptions.InstallerError, rattler.exceptions.IoError) as error:
        raise Unavailable(f"cannot unpack into {prefix}: {error}", "check that its disk has room") from error


def _channel(name: str) -> rattler.Channel:
    mirror = os.environ.get(MIRROR_VARIABLE)
    return rattler.Channel(name, rattler.ChannelConfig(mirror.rstrip("/") + "/") if mirror else None)


def _gateway() -> rattler.Gateway:
    return rattler.Gateway(cache_dir=cache_folder() / "index")


def _pin(record: rattler.RepoDataRecord) -> Package:
    if not record.sha256:
        raise Unavailable(f"the index gives no hash for {record.file_name}", _REMEDY)
    return Package(
        name=record.name.normalized,
        version=str(record.version),
        build=str(record.build),
        channel=CONDA_CHANNEL,
        subdir="noarch" if str(record.subdir) == "noarch" else "linux-64",
        archive="conda" if record.file_name.endswith(".conda") else "tar.bz2",
        size=record.size or 0,
        sha256=record.sha256.hex(),
    )
