"""Compiling a kernel file with NVRTC, as CuPy does while a program runs."""

import posixpath
import shutil
from pathlib import Path

from harness.stages.building.builder import Compilation
from harness.stages.building.sources import SourcesBuilder


class NvrtcBuilder(SourcesBuilder):
    def compile_command(self, compilation: Compilation, program: Path) -> list[str]:
        case, script = compilation.case, program.parent.with_name("nvrtc")
        shutil.copy(Path(__file__).with_name("nvrtc_compile.c"), script.parent)
        shutil.copy(Path(__file__).with_name("nvrtc.sh"), script)
        script.chmod(0o755)
        folders = (posixpath.dirname(case.sources[0]) or ".", *case.include_dirs, *compilation.toolkit.include_dirs)
        options = [*case.flags, f"-arch={compilation.code[0]}", "--ptxas-options=-v"]
        return [str(script), case.sources[0], str(program), *options, *(f"-I{folder}" for folder in folders)]
