"""What was steady is held, and what varied is not held to chance."""

import random

import pytest

from tests.judge.output.test_transcript import DEFAULTS, compare, each, verdict
from tests.judging import changes_in, unchecked_in


def noisy(text):
    """Five runs, in which @ is the run's number."""
    return each(*(text.replace("@", str(run)) for run in range(1, 6)))


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("hash of the buffer at exit: {}", "0x7f3a12345678", "0x7f3a12345679", "changed"),
        ("state at step 9: {}", "0x1e3779b97f4a7c15", "0x1e3779b97f4a7c16", "changed"),
        ("sha {}", "9e3779b9", "9e3779b8", "changed"),
        ("rod ends at {} °C\n1.0@ ms", "61.5", "61.6", "changed"),
        ("Easter falls on {}", "1961-04-02", "1961-04-09", "changed"),
        ("dissipated {} W", "12.5", "12.6", "changed"),
        ("V-cycles: done after {} cycles\n1.0@ ms", "8", "9", "changed"),
        ("growth {}x\n1.0@ ms", "2.51", "2.52", "changed"),
        ("p(x) = {}x - 1.25, fitted in 1.0@ ms", "2.51", "2.52", "changed"),
        ("heads: {}% of the total\n1.0@ ms", "49.9", "50.1", "changed"),
        ("hit rate {}% time: 1.0@ ms", "49.9", "50.1", "changed"),
        ("Times (ms)\nscan  1.0@\nchecksum  {}", "4.25", "4.26", "changed"),
        ("{}", "rank 1 dist 0.1\nrank 2 dist 0.4", "rank 2 dist 0.4\nrank 1 dist 0.1", "changed"),
        ("{}", "load 1.0@ ms\nsum 2.0@ ms\nsave 3.0@ ms", "sum 2.0@ ms\nload 1.0@ ms\nsave 3.0@ ms", "changed"),
        ("GPU temperature: {} °C", "41", "43", "same"),
        ("L1 latency: {} cycles", "33", "34", "same"),
        ("1.0@ ms\nSpeed-ups:\ntiled {}x", "3.1", "3.2", "same"),
        ("scan 1.0@ ms ({}% of total)", "24.4", "25.1", "same"),
        ("sum {}", "-0.000000", "0.000000", "same"),
        ("Copy bandwidth in GB/s:\n  0  {}\n\nTotal {}", "25.13", "25.12", "same"),
        ("All times in ms\nN  naive  tiled\n64  {}  0.25", "1.50", "1.51", "same"),
        ("| copy | {} | GB/s |", "25.13", "25.12", "same"),
        ("| copy | ms | {} |", "25.13", "25.12", "same"),
        ("Kernel  Mean  Min (us)  Max\ncopy  {}  1.5@  {}", "2.75", "2.80", "same"),
        ("real {}", "0m59.900s", "1m0.100s", "same"),
        ("loadavg: {}", "0.10 0.20", "3.10 0.25", "same"),
        ("{} a.cc:3] sum 4", "W0131 23:59:59.123456 41", "W0201 00:00:01.000001 977", "same"),
        ("{}", "1. tiled 1.0@ ms\n2. padded 1.1@ ms", "1. padded 1.0@ ms\n2. tiled 1.1@ ms", "same"),
        ("{}", "API calls:  9.1@ms  alloc\n    9.0@ms  copy", "API calls:  9.1@ms  copy\n    9.0@ms  alloc", "same"),
    ],
)
def test_a_steady_number_is_a_fact_unless_it_is_a_time_or_a_rate(text, old, new, expected):
    assert verdict(noisy(text.replace("{}", old)), noisy(text.replace("{}", new))) == expected


def maze(chance):
    rows = ("#" + "".join(chance.choice("#  ") for _ in range(11)) + "#" for _ in range(12))
    return ["#" * 13, *rows, "#" * 13]


def sparse_rows(chance):
    def row():
        return " ".join(
            f"({at}, {chance.random():.2f})" for at in sorted(chance.sample(range(9), chance.randint(0, 4)))
        )

    return [f"Row {number}: {row()}" for number in range(12)]


def matrix(cell):
    return lambda chance: [" ".join(cell(chance) for _ in range(8)) for _ in range(8)]


PROGRAMS = {
    "maze": maze,
    "sparse rows": sparse_rows,
    "digits": matrix(lambda chance: str(chance.randrange(10))),
    "bits": matrix(lambda chance: str(chance.randrange(2))),
    "mostly zeros": matrix(lambda chance: f"{chance.random() * (chance.random() < 0.3):.4f}"),
    "sorted": lambda chance: ["sorted: " + " ".join(map(str, sorted(chance.choices(range(100), k=20))))],
    "sorted floats": lambda chance: [
        f"a[{n}] = {x:.4f}" for n, x in enumerate(sorted(chance.random() for _ in range(60)))
    ],
    "bars": lambda chance: [f"{n}: {(k := chance.randint(3, 12))} {'*' * k}" for n in range(10)],
    "path": lambda chance: ["path: " + " -> ".join(map(str, [0, *chance.sample(range(1, 50), chance.randint(3, 30))]))],
    "coins": lambda chance: [f"toss {n}: {chance.choice(['heads', 'tails'])}" for n in range(30)],
    "ids": lambda chance: [f"seed {chance.getrandbits(32)}", f"run {chance.getrandbits(32):08x} started"],
}


def run_of(name, seed):
    return ["n = 64", "Output", *PROGRAMS[name](random.Random(seed)), "checked 64"]


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("seeds", [(0, 1, 2, 3, 4), (0, 0, 0, 0, 1)], ids=["five seeds", "two seeds"])
def test_a_random_region_is_said_once_and_what_surrounds_it_is_held(name, seeds):
    for start in range(0, 80, 10):
        baseline = [run_of(name, start + seed) for seed in seeds]
        candidate = [run_of(name, start + seed) for seed in range(5, 10)]
        assert changes_in(compare(baseline, candidate)) == []
        assert 1 <= len(unchecked_in(baseline, DEFAULTS)) <= 2
    assert verdict(baseline, [[*candidate[0][:-1], "checked 63"]]) == "changed"
    assert verdict(baseline, [[*candidate[0][:2], candidate[0][-1]]]) == "changed"
    assert verdict(baseline, [[*candidate[0][:2], candidate[0][2] + " nan", *candidate[0][3:]]]) == "changed"


@pytest.mark.parametrize(("name", "flat"), [("maze", ["#" * 13] * 14), ("digits", ["0 0 0 0 0 0 0 0"] * 8)])
def test_a_random_region_may_not_turn_flat_or_lose_a_line(name, flat):
    baseline = [run_of(name, seed) for seed in range(5)]
    assert verdict(baseline, [["n = 64", "Output", *flat, "checked 64"]]) == "changed"
    assert verdict(baseline, [[*baseline[0][:4], *baseline[0][5:]]]) == "changed"


def test_an_index_beside_random_numbers_is_held():
    def run(seed, last):
        chance = random.Random(seed)
        return [f"{n} {chance.randrange(9)} {chance.randrange(9)} {chance.randrange(9)}" for n in (0, 1, 2, 3, last)]

    assert verdict([run(seed, 4) for seed in range(5)], [run(7, 5)]) == "changed"


@pytest.mark.parametrize("label", ["max error", "maxAbsErr =", "‖Ax−b‖", "Abweichung:"])
def test_one_run_that_blew_up_is_a_change(label):
    baseline = each(*(f"{label} {error}" for error in ("2.0e-07", "6.1e-07", "1.3e-06")))
    found = compare(baseline, [*baseline, [f"{label} 3.5e+01"], baseline[0]])
    assert "in 1 of 5 runs" in changes_in(found)[0]
    assert found.unsteady


def test_a_solver_may_take_any_number_of_steps_but_must_not_blow_up():
    def run(steps, last=1e-9):
        return [f"step {n} residual {last * 10 ** (steps - n):.2e}" for n in range(steps + 1)]

    assert verdict([run(5), run(7), run(6)], [run(8)]) == "same"
    assert verdict([run(5), run(7), run(6)], [run(8), run(8, last=2.0)]) == "changed"


def long_run(seed, shuffled=False):
    chance = random.Random(seed)
    lines = [
        f"step {n} sum {n * 7 % 1001} err {chance.uniform(1, 9):.2f}e-07 took {1 + chance.random() / 50:.3f} ms"
        for n in range(6000)
    ]
    return ["start", *(chance.sample(lines, len(lines)) if shuffled else lines), "end"]


@pytest.mark.parametrize("shuffled", [False, True])
def test_every_line_of_a_long_output_is_held(shuffled):
    baseline, run = [long_run(seed, shuffled) for seed in range(3)], long_run(9, shuffled)
    found = compare(baseline, [run])
    assert (changes_in(found), found.moves) == ([], [])
    assert len(found.unchecked) == 1
    assert "and 5,999 more" in found.unchecked[0]
    words = run[4322].split()
    for at, new in ((3, "1002"), (5, "3.5e+01"), (5, "nan"), (4, "diff"), (1, "7777")):
        changed = " ".join([*words[:at], new, *words[at + 1 :]])
        assert changes_in(compare(baseline, [baseline[0], [*run[:4322], changed, *run[4323:]]])), changed
    assert " ".join(words[:4]) in changes_in(compare(baseline, [[*run[:4322], *run[4323:]]]))[0]
    assert changes_in(compare(baseline, [[*run[:4322], *run[4321:]]]))
    assert changes_in(compare(baseline, [["start", "end"]]))
    [move] = compare(baseline, [[*run[:4322], run[4322].replace("took 1.", "took 3."), *run[4323:]]]).moves
    assert move.timed


def test_a_long_output_keeps_its_order():
    baseline, run = [long_run(seed) for seed in range(3)], long_run(9)
    run[3001], run[3002] = run[3002], run[3001]
    assert changes_in(compare(baseline, [run]))
