"""A file as lines that encode back to exactly its bytes."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

MARKDOWN_SUFFIXES = frozenset({".md", ".markdown"})

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_BYTE_ORDER_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class Page:
    """`name` is from the project's root. `lines` keep their ends."""

    name: str
    lines: list[str]
    mark: bytes = b""
    encoding: str = "utf-8"

    @classmethod
    def decode(cls, name: str, data: bytes) -> "Page":
        for mark, encoding in _BYTE_ORDER_MARKS.items():
            if data.startswith(mark):
                with suppress(UnicodeDecodeError):
                    # Only UTF-8 can give an escaped byte back.
                    text = data.removeprefix(mark).decode(
                        encoding, "surrogateescape" if encoding == "utf-8" else "strict"
                    )
                    return cls(name, _LINE.findall(text), mark, encoding)
        return cls(name, _LINE.findall(data.decode("utf-8", "surrogateescape")))

    def encode(self) -> bytes:
        return self.mark + self.text.encode(self.encoding, "surrogateescape")

    @property
    def text(self) -> str:
        return "".join(self.lines)

    @property
    def is_markdown(self) -> bool:
        return PurePosixPath(self.name).suffix.lower() in MARKDOWN_SUFFIXES
