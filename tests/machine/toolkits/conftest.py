import hashlib
import http.server
import io
import json
import sys
import tarfile
import threading
import zipfile
from functools import partial
from pathlib import Path

import pytest

from harness.machine.runners.host import HostRunner
from harness.machine.toolkits.provide import provide
from harness.model.cell import ToolkitSpec
from harness.progress import Progress
from harness.project.locks import Package

PLACEHOLDER = "/opt/placeholder"


class Mirror:
    """A conda channel and a folder of wheels, holding tiny real packages."""

    def __init__(self, folder):
        self.folder = folder
        self.wheels = folder / "wheels"
        self.wheels.mkdir(parents=True)
        self.channel = folder / "conda-forge" / "linux-64"
        self.channel.mkdir(parents=True)
        self.requests = []
        # After how many bytes each of the next downloads is cut, and how the server behaves meanwhile.
        self.cuts = []
        self.honours_ranges = self.states_length = True

    def conda_package(self, name, files):
        paths = [
            {"_path": path, "path_type": "hardlink", "size_in_bytes": len(text)}
            | ({"file_mode": "text", "prefix_placeholder": PLACEHOLDER} if PLACEHOLDER in text else {})
            for path, text in files.items()
        ]
        index = {"name": name, "version": "1.0", "build": "0", "build_number": 0, "subdir": "linux-64"}
        info = {"info/index.json": index, "info/paths.json": {"paths": paths, "paths_version": 1}}
        archive = self.channel / f"{name}-1.0-0.tar.bz2"
        with tarfile.open(archive, "w:bz2") as tar:
            for path, text in ({path: json.dumps(value) for path, value in info.items()} | files).items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text), 0o755
                tar.addfile(member, io.BytesIO(text.encode()))
        return _pinned(archive, name=name, build="0", channel="conda-forge", archive="tar.bz2")

    def wheel(self, name, files):
        stem = f"{name.replace('-', '_')}-1.0"
        archive = self.wheels / f"{stem}-py3-none-manylinux2014_x86_64.whl"
        with zipfile.ZipFile(archive, "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
            for path, text in files.items():
                wheel.writestr(path, text)
        return _pinned(archive, name=name, build="py3-none-manylinux2014_x86_64", channel="pypi", archive="whl")


def _pinned(path, **fields):
    data = path.read_bytes()
    return Package(version="1.0", size=len(data), sha256=hashlib.sha256(data).hexdigest(), **fields)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_EVIDENCE_CACHE", str(tmp_path / "my cache"))
    return tmp_path / "my cache"


def foreign_threads():
    return sys._current_frames().keys() - {thread.ident for thread in threading.enumerate()}


@pytest.fixture
def mirror(tmp_path, cache, monkeypatch):
    mirror = Mirror(tmp_path / "mirror")
    # An install waits 2 s for threads that `threading` did not start, taking them for rattler's. xdist has one.
    lasting = foreign_threads()
    monkeypatch.setattr("harness.machine.packages.conda._has_foreign_thread", lambda: bool(foreign_threads() - lasting))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            mirror.requests.append(self.path)

        def do_GET(self):
            path, wanted = Path(self.translate_path(self.path)), self.headers["Range"]
            if not path.is_file():
                return super().do_GET()
            data = path.read_bytes()
            start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted and mirror.honours_ranges else 0
            self.send_response(206 if start else 200)
            if start:
                self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
            if mirror.states_length:
                self.send_header("Content-Length", str(len(data) - start))
            self.end_headers()
            return self.wfile.write(data[start:][: mirror.cuts.pop(0) if mirror.cuts else None])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=mirror.folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("CUDA_EVIDENCE_CONDA_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setenv("PIP_FIND_LINKS", str(mirror.wheels))
        yield mirror
        server.shutdown()


@pytest.fixture
def runner():
    runner = HostRunner()
    yield runner
    runner.close()


@pytest.fixture
def locked(runner, tmp_path):
    def locked(version, *libraries):
        spec = ToolkitSpec(name=version, kind="locked", version=version)
        return provide(spec, libraries, runner, tmp_path, Progress())

    return locked
