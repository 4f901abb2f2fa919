"""What is worth keeping of a compiler command that a repository shows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.adopt.tree import joined
from harness.model.settings import ToolchainName
from harness.readers.shell import ARCHITECTURE_OPTION, CODE_OPTION, SOURCE_SUFFIXES, compiler_options, shell_words

# Stands for text that only running something would give; a word that holds it is dropped.
UNKNOWN = "\N{REPLACEMENT CHARACTER}"
COMPILERS: dict[ToolchainName, str] = {"cuda": "nvcc", "hip": "hipcc"}

# Only options known to shape the code are kept: the rest name the author's machine, or make nvcc do other work.
_KEPT = re.compile(
    r"-(O[0-3s]|g|G|w|[DU]\w.*|Wno-[\w-]+|Wreorder|f(openmp|fast-math|gpu-rdc))"
    r"|--?(use_fast_math|lineinfo|generate-line-info|debug|device-debug|restrict|extra-device-vectorization|dlto"
    r"|(expt-)?extended-lambda|expt-relaxed-constexpr|forward-unknown-to-host-compiler)"
)
_NOT_A_PROGRAM = re.compile(r"--?(ptx|cubin|fatbin|cuda|E|M|MM|shared|lib|dlink|version|V|help|dryrun)")
_OLDEST_ARCHITECTURE = 50


@dataclass(frozen=True)
class Recipe:
    """`origin` is the file that showed the command; `inputs` are its source files as it spelled them."""

    origin: Path | None = None
    flags: tuple[str, ...] = ()
    code: tuple[str, ...] = ()
    include_dirs: tuple[Path, ...] = ()
    inputs: tuple[str, ...] = ()
    output: str | None = None

    @property
    def macros(self) -> dict[str, str]:
        definitions = (flag[2:].partition("=") for flag in self.flags if flag.startswith("-D"))
        return {name: value if equals else "1" for name, equals, value in definitions}


def recipes_in(text: str, origin: Path, toolchain: ToolchainName) -> Iterator[Recipe]:
    """Each command in a stretch of prose or shell that compiles sources for a program."""
    command = re.compile(rf"(?<![\w.-]){COMPILERS[toolchain]}(?:\.exe)?\"?[ \t]+([^`\n]*)")
    unwrapped = re.sub(r"\\[ \t]*(#.*)?\n", " ", text)
    vague = re.sub(r"\$\([^()\n]*\)|\$\{[^{}\n]*\}|\$\w+|<\w[^<>\n]*>", UNKNOWN, unwrapped)
    for match in command.finditer(re.sub(r"&&|;", "\n", vague)):
        words = shell_words(match[1]) or shell_words(re.split("[\"']", match[1])[0])
        end = next((index for index, word in enumerate(words) if word[:1] in "|&<>()"), len(words))
        if not any(map(_NOT_A_PROGRAM.fullmatch, words[:end])):
            yield read_arguments(words[:end], origin)


def read_arguments(words: Sequence[str], origin: Path) -> Recipe:
    flags, architectures, include_dirs, inputs, output = [], [], [], [], None
    for option, value in compiler_options(words, UNKNOWN):
        if not option:
            inputs += [value] if value.endswith(SOURCE_SUFFIXES) else []
        elif UNKNOWN in option + value:
            continue
        elif ARCHITECTURE_OPTION.fullmatch(option):
            architectures.append((option.lstrip("-"), value))
        elif option in ("-I", "-isystem", "--include-path"):
            include_dirs += [joined(origin.parent, folder) for folder in value.split(",") if folder[:1] not in "/~"]
        elif option in ("-o", "--output-file"):
            output = Path(value).name
        elif flag := _flag(option, value):
            flags.append(flag)
    return Recipe(origin, tuple(dict.fromkeys(flags)), _code(architectures), tuple(include_dirs), tuple(inputs), output)


def _flag(option: str, value: str) -> str | None:
    """One word that says the same as the option, if it is to be kept."""
    if option in ("-dc", "--device-c") or (option.lstrip("-"), value) == ("relocatable-device-code", "true"):
        return "-rdc=true"
    if option in ("-D", "-U", "--define-macro"):
        return f"{'-U' if option == '-U' else '-D'}{value}"
    if CODE_OPTION.fullmatch(option):
        # A value with a slash is a path, or an option of Microsoft's compiler.
        return f"{option}={','.join(value.split())}" if value.strip() and "/" not in value else None
    return option if _KEPT.fullmatch(option) and not value else None


def _code(architectures: list[tuple[str, str]]) -> tuple[str, ...]:
    """What to embed. A single architecture only names its author's card, unless it is one like sm_90a."""
    embedded = [value.partition("code=")[2] for option, value in architectures if option.startswith("gen")]
    embedded += [value for option, value in architectures if option in ("code", "gpu-code")]
    found = re.findall(r"\b((?:sm|compute)_(\d+)([af]?))\b", " ".join(embedded or dict(architectures).values()))
    usable = [(name, number, suffix) for name, number, suffix in found if int(number) >= _OLDEST_ARCHITECTURE]
    if len({number for _, number, _ in usable}) > 1 or any(suffix for _, _, suffix in usable):
        return tuple(dict.fromkeys(name for name, _, _ in usable))
    return ()
