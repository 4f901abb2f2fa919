"""From a toolkit's name to one that is ready to use: locked, in a container image, or installed on this machine."""

import functools
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec.structs import asdict

from harness.errors import NotApplicable, Unavailable
from harness.files import sha256_file
from harness.machine.runners.base import Runner, Sandbox
from harness.machine.toolkits.compiler import (
    SYSTEM_PATH,
    CompilerDescription,
    CompilerShell,
    Vendor,
    remembered,
    short_hash,
)
from harness.machine.toolkits.cuda import nvcc
from harness.machine.toolkits.cuda.toolchain import Cuda
from harness.machine.toolkits.extras import with_packages, with_prefix
from harness.machine.toolkits.hip import hipcc
from harness.machine.toolkits.hip.toolchain import Hip
from harness.machine.toolkits.locked import install_build_tool, locked_toolkit, require_platform, with_build_tool
from harness.machine.toolkits.toolkit import Toolchain, Toolkit
from harness.model.cell import ToolkitSpec
from harness.progress import Progress
from harness.project.libraries import BUILD_TOOLS, Library, libraries_named

_TOOLCHAINS: Mapping[str, Toolchain] = {"cuda": Cuda(), "hip": Hip()}
_VENDORS: Mapping[str, Vendor] = {"cuda": nvcc, "hip": hipcc}


def toolchain_named(name: str) -> Toolchain:
    return _TOOLCHAINS[name]


def provide(
    spec: ToolkitSpec,
    libraries: Sequence[str],
    runner: Runner,
    root: Path,
    progress: Progress,
    packages: Sequence[str] = (),
) -> Toolkit:
    """Installs what is missing, and checks what is there: call it once for each toolkit and set of libraries."""
    wanted = libraries_named(libraries)
    of_cuda = {name: library for name, library in wanted.items() if not library.standalone}
    if spec.kind == "locked":
        toolkit = locked_toolkit(spec, of_cuda, runner, root, progress)
    elif spec.kind == "image":
        toolkit = image_toolkit(spec, _VENDORS[spec.toolchain], of_cuda, runner)
    else:
        toolkit = system_toolkit(spec, _VENDORS[spec.toolchain], of_cuda, runner, root)
    if wanted:
        toolkit = replace(
            toolkit,
            identity=f"{toolkit.identity}+{short_hash(list(wanted))}",
            compile_flags=tuple(flag for library in wanted.values() for flag in library.compile_flags),
            link_flags=tuple(dict.fromkeys(flag for each in wanted.values() for flag in each.links(toolkit.version))),
        )
    for name in sorted(wanted.keys() - of_cuda.keys()):
        require_platform()
        toolkit = with_prefix(toolkit, install_build_tool(name, progress))
    if packages:
        toolkit = with_packages(toolkit, packages, root, progress)
    for tool in BUILD_TOOLS:
        if tool in libraries:
            toolkit = with_build_tool(toolkit, tool, progress)
    return toolkit


def image_toolkit(spec: ToolkitSpec, vendor: Vendor, libraries: Mapping[str, Library], runner: Runner) -> Toolkit:
    image_id = runner.image_id(spec.image)
    if image_id is None:
        raise Unavailable(
            f"the toolkit {spec.name} is the image {spec.image}, which the {runner.name} runner cannot use",
            "start Docker or Podman and pass --runner docker, podman or apptainer, or name a locked version",
        )
    sandbox = Sandbox(image=spec.image)
    own_path = remembered(
        (image_id, "PATH"), str, lambda: CompilerShell(runner, sandbox).output("printenv", "PATH").strip()
    )
    compiler = spec.compiler or vendor.PROGRAM
    beside = [str(Path(compiler).parent)] if "/" in compiler else []
    shell = CompilerShell(runner, sandbox, {"PATH": ":".join([*beside, own_path, f"{vendor.USUAL_HOME}/bin"])})
    return _probed_toolkit(spec, vendor, compiler, shell, libraries, short_hash(image_id, compiler))


def system_toolkit(
    spec: ToolkitSpec, vendor: Vendor, libraries: Mapping[str, Library], runner: Runner, root: Path
) -> Toolkit:
    compiler = _find_compiler(spec, vendor, root)
    home = compiler.parent.parent
    # Of the caller's PATH only the host compiler's folder is kept: on a cluster it comes from a module.
    host_folders = [str(Path(found).absolute().parent) for found in map(shutil.which, vendor.HOST_PROGRAMS) if found]
    path = ":".join(dict.fromkeys([str(compiler.parent), *host_folders, *SYSTEM_PATH.split(":")]))
    hosts = [Path(found) for name in vendor.HOST_PROGRAMS if (found := shutil.which(name, path=path))]
    shell = CompilerShell(runner, Sandbox(), {"PATH": path, **vendor.environment(home)})
    parts = [part for pattern in vendor.PARTS for part in sorted(home.glob(pattern)) if part.is_file()]
    contents = short_hash([_content_hash(program) for program in (compiler, *hosts, *parts)])
    runtime_dirs = tuple(
        folder for folder in (home / "lib64", home / "lib") if folder.is_dir() and home != Path("/usr")
    )
    return _probed_toolkit(spec, vendor, str(compiler), shell, libraries, contents, runtime_dirs)


def _probed_toolkit(
    spec: ToolkitSpec,
    vendor: Vendor,
    compiler: str,
    shell: CompilerShell,
    libraries: Mapping[str, Library],
    contents: str,
    runtime_dirs: tuple[Path, ...] = (),
) -> Toolkit:
    key = (contents, compiler, dict(shell.env))
    description = remembered(key, CompilerDescription, functools.partial(vendor.describe, compiler, shell))
    for name, library in libraries.items():
        remembered((key, name), bool, functools.partial(_require, spec, vendor, compiler, shell, name, library))
    return Toolkit(
        spec=spec,
        identity=short_hash(contents, description),
        compiler=compiler,
        **asdict(description),
        env=shell.env,
        image=shell.sandbox.image,
        runtime_dirs=runtime_dirs,
    )


def _require(
    spec: ToolkitSpec, vendor: Vendor, compiler: str, shell: CompilerShell, name: str, library: Library
) -> bool:
    """An absence is raised and so never remembered: the library may be installed by the next run."""
    if vendor.lacks_header(compiler, library.headers[0], shell):
        raise Unavailable(f"the toolkit {spec.name} has no {name}", "install it there, or use a locked version")
    return True


def _find_compiler(spec: ToolkitSpec, vendor: Vendor, root: Path) -> Path:
    if spec.compiler:
        candidates = [str(root / Path(spec.compiler).expanduser()) if "/" in spec.compiler else spec.compiler]
    else:
        homes = [*filter(None, map(os.environ.get, vendor.HOME_VARIABLES)), vendor.USUAL_HOME]
        candidates = [vendor.PROGRAM, *(f"{home}/bin/{vendor.PROGRAM}" for home in homes)]
    for found in filter(None, map(shutil.which, candidates)):
        # A compiler looks for its parts beside itself, but a link to a wrapper like ccache must keep its name.
        real = Path(found).resolve()
        return real if real.name == Path(found).name else Path(found).absolute()
    if spec.compiler:
        raise Unavailable(f"cannot find {spec.compiler}, the compiler of the toolkit {spec.name}", "check its path")
    if spec.toolchain != "cuda":
        raise NotApplicable(f"{vendor.PROGRAM} is not installed")
    raise Unavailable(
        f"there is no {vendor.PROGRAM} on PATH or under {vendor.HOME_VARIABLES[0]}",
        "install it, or name a locked version, which needs nothing installed",
    )


def _content_hash(program: Path) -> str:
    status = program.stat()
    stamp = (str(program.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return remembered(stamp, str, functools.partial(sha256_file, program))
