"""Seeded damage to a file, of the kinds that random bytes seldom reach."""

import re

NUMBERS = (
    b"0",
    b"-1",
    b"1e999",
    b"nan",
    b"1e-320",
    b"9" * 19,
    b"9" * 400,
    b"9" * 5000,
    "²".encode(),
    "٣".encode(),
    b"",
)
WORDS = (b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0" * 7 + b"\x80", b"\x01", b"\x40")
FILLERS = (b" ", b"\n", b"0", b"a", b"(", b"/", b'"', b"a ", b"1,", b"a:")
_TOKEN = re.compile(rb"[A-Za-z]+|\d+|.", re.DOTALL)


def _span(data, random):
    start = random.randint(0, len(data))
    return start, start + random.choice((0, 1, 1, 2, 5, 20, 200))


def _cut(data, random):
    return data[: random.randint(0, len(data))]


def _drop(data, random):
    start, end = _span(data, random)
    return data[:start] + data[end:]


def _transplant(data, random):
    (start, end), (at, _) = _span(data, random), _span(data, random)
    return data[:at] + data[start:end] + data[at:]


def _overwrite(data, random):
    word = random.choice((*WORDS, random.randbytes(1)))
    at = random.randint(0, len(data))
    return data[:at] + word + data[at + len(word) :]


def _renumber(data, random):
    start, end = random.choice([number.span() for number in re.finditer(rb"\d+(?:\.\d+)?", data)] or [(0, 0)])
    return data[:start] + random.choice(NUMBERS) + data[end:]


def _move_line(data, random):
    lines = data.split(b"\n")
    line = lines.pop(random.randrange(len(lines)))
    for _ in range(random.randint(0, 2)):
        lines.insert(random.randint(0, len(lines)), line)
    return b"\n".join(lines)


def damaged(data, random):
    for _ in range(random.randint(1, 3)):
        data = random.choice((_cut, _drop, _transplant, _move_line, *(_overwrite, _renumber) * 2))(data, random)
    return data


def stretched(data, random, size):
    """With one piece repeated to `size` bytes, which is what makes a backtracking pattern slow."""
    tokens = _TOKEN.findall(data)
    start = random.randrange(len(tokens))
    own = b"".join(tokens[start : start + random.choice((1, 1, 2, 3, 5, 10, 40))])
    piece = random.choice((own, own, random.choice(FILLERS)))
    rest = b"".join(tokens[start:])
    ending = random.choice((rest, b"!" + rest[rest.find(b"\n") :], b""))
    return b"".join(tokens[:start]) + piece * (size // len(piece)) + ending
