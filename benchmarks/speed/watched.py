"""`watched.py LOG ARGUMENT...` is cuda-evidence, noting in LOG each command line that it starts."""

import shlex
import sys
from pathlib import Path
from typing import Any

from harness.cli.main import run_command


def main() -> int:
    started: list[str] = []

    def note(event: str, details: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen":
            started.append(shlex.join(map(str, details[1])))

    sys.addaudithook(note)
    status = run_command(sys.argv[2:])
    Path(sys.argv[1]).write_text("".join(f"{line}\n" for line in started))
    return status


if __name__ == "__main__":
    sys.exit(main())
