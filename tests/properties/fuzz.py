"""Fuzz the readers with atheris. Exit status 1 means a finding: a crash, a hang, or a read that takes gigabytes."""

import argparse
import importlib.util
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
import zlib
from pathlib import Path
from random import Random

from tests.properties.damage import damaged, stretched

# A reader that is quadratic on this many bytes overruns the time limit, and a linear one is far below it.
STRETCHED_BYTES = 100_000
SECONDS_FOR_ONE_INPUT = 10
STRETCH_ONE_IN = 500


def fuzz(name, seconds, folder):
    """libFuzzer ends the process that it runs in, so each reader gets its own."""
    import atheris

    os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT), 2)
    os.dup2(2, 1)
    with atheris.instrument_imports(include=["harness"]):
        from tests.properties.targets import TARGETS
    target = TARGETS[name]

    def try_on(data):
        target.try_on(data)
        # Stretched here and not by the mutator, so that the corpus stays small and quick.
        if data and (checksum := zlib.crc32(data)) % STRETCH_ONE_IN == 0:
            (folder / "stretched").write_bytes(long := stretched(data, Random(checksum), STRETCHED_BYTES))
            target.try_on(long)
            (folder / "stretched").unlink()

    def mutate(data, most, seed):
        return atheris.Mutate(data, most) if seed % 4 else damaged(data, Random(seed))[:most]

    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(target.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", f"-timeout={SECONDS_FOR_ONE_INPUT}", f"-artifact_prefix={folder}/"]
    options += [f"-max_len={max(map(len, target.seeds)) + 6000}", "-print_final_stats=1"]
    atheris.Setup(["fuzz", *options, str(corpus)], try_on, custom_mutator=mutate)
    atheris.Fuzz()


def survives(name, seconds):
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
    process = multiprocessing.get_context("spawn").Process(target=fuzz, args=(name, seconds, folder))
    process.start()
    process.join()
    log = (folder / "log").read_text(errors="replace") if (folder / "log").exists() else ""
    executed = re.search(r"number_of_executed_units: (\d+)", log)
    if process.exitcode or not executed:
        print(f"{name}: FAILED; the input and the whole log are in {folder}\n{log[-2000:]}", flush=True)
        return False
    print(f"{name}: {int(executed[1]):,} inputs", flush=True)
    shutil.rmtree(folder)
    return True


def main():
    from tests.properties.targets import TARGETS

    parser = argparse.ArgumentParser(prog="python -m tests.properties.fuzz", description=__doc__)
    parser.add_argument("--seconds", type=int, default=15, metavar="N", help="for each reader (default: 15)")
    parser.add_argument("readers", nargs="*", metavar="READER", help=f"any of {', '.join(TARGETS)} (default: all)")
    args = parser.parse_args()
    if unknown := [name for name in args.readers if name not in TARGETS]:
        parser.error(f"there is no reader {unknown[0]!r}; choose from {', '.join(TARGETS)}")
    if args.seconds < 1:
        parser.error("--seconds must be 1 or more")
    if not importlib.util.find_spec("atheris"):
        parser.error("atheris is not installed; run `nox -s fuzz`, or `pip install atheris`")
    failed = [name for name in args.readers or TARGETS if not survives(name, args.seconds)]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
