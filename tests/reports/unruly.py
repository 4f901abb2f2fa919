"""A project whose program, case name and claim all hold text that means something to some output."""

import json

MARKUP = ("<script>alert(1)</script>", "</noscript></pre>", "]]>", "```", "a|b", "[red]", "=1+1", "**b**", "&amp;")
COMMANDS = ("::error::boom", "##[error]boom")
BYTES = {b"\x1b[31m": "\\x1b[31m", b"\x00": "\\x00", b"\xff": "\\xff", b"a\rb": "a\\rb"}
SHOWN = (*MARKUP, *COMMANDS, *BYTES.values())
NAME = "##[error] `a` [red] =1+1 &amp; 'ü' %41"
CLAIM = "<img src=x onerror=alert(1)> ]]> | ``` \x1b[31m"


def write_unruly(project):
    """Its first case fails, and its second breaks a claim."""
    words = [text.encode() for text in MARKUP] + list(BYTES)
    lines = [*(text.encode() for text in COMMANDS), b"```", b"", b" ".join(words)]
    (project.root / "said.bin").write_bytes(b"\n".join(lines) + b"\n")
    project.write(
        "harness.toml",
        f"""
        [case.{json.dumps(NAME, ensure_ascii=False)}]
        command = ["sh", "-c", "cat said.bin; exit 1"]
        data = ["said.bin"]
        gpu = false

        [case.claiming]
        command = ["echo", "total 1"]
        gpu = false
        values = {{ total = "total" }}
        claims = {{ {json.dumps(CLAIM)} = "total > 1" }}
        """,
    )
