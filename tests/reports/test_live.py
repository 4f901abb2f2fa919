import re
import subprocess
import sys

from harness.cli import main
from harness.reports import live
from tests.engines import eventually
from tests.projects import environment


def test_progress_names_the_running_cell_and_estimates_the_rest(monkeypatch, capsys):
    clock, said = [0.0], []
    monkeypatch.setattr(live, "_SECONDS_BETWEEN_LINES", 0.01)
    monkeypatch.setattr(live, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))

    def says(line):
        return eventually(lambda: said.extend(capsys.readouterr().err.splitlines()) or line in said, 10)

    with live.terminal_progress().task("checking", 20) as advance:
        advance(0, "day01")
        assert says("checking: 0 of 20 (00:00 spent), now day01"), said
        clock[0] = 60.0
        advance(2, "day03")
        assert says("checking: 2 of 20 (01:00 spent, 09:00 left), now day03"), said


def test_a_bar_makes_way_for_a_note_and_is_gone_when_its_task_ends(monkeypatch, capsys):
    said, progress = [], live._Bars()
    monkeypatch.setattr(live, "_SECONDS_BETWEEN_BARS", 0.01)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)

    def shows(text):
        return eventually(lambda: said.append(capsys.readouterr().err) or text in "".join(said), 10)

    with progress.task("sending {x}", 4_000_000, in_bytes=True) as advance:
        advance(1_000_000, "a\x1b[2Jb")
        assert shows("1.00MB of 4.00MB") and shows("now a\\x1b[2Jb") and shows("sending {x} |"), said
        assert "left" not in "".join(said)
        advance(2_000_000)
        assert shows("3.00MB of 4.00MB") and shows(" left)"), said
        progress.note("a note")
        assert shows("\r\x1b[Ja note\n"), said
    assert capsys.readouterr().err.endswith(" \r")


def test_a_debug_line_on_a_terminal_erases_the_bar_first(monkeypatch, capsys):
    monkeypatch.setattr(live, "_is_terminal", lambda stream: True)
    main._log("subprocess.Popen", ("nvcc", ["nvcc", "a b.cu"], None, None))
    assert re.fullmatch(r"\r\x1b\[Jdebug: \w+: nvcc 'a b.cu'\n", capsys.readouterr().err)


def test_a_quick_task_says_nothing_and_loads_no_library():
    script = (
        "import sys; from harness.reports.live import terminal_progress\n"
        "with terminal_progress().task('checking', 1) as advance: advance(1, 'day01')\n"
        "sys.exit('tqdm' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment({}))
    assert (done.returncode, done.stderr) == (0, b"")
