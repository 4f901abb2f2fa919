"""A file, or a notebook's cell, as lines that encode back to exactly its bytes."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harness.errors import UsageError
from harness.files import read_bytes, write_atomically
from harness.readers.notebook import cell_name, code_cells
from harness.readers.notebook_json import cell_texts, with_cell
from harness.text import decode_file

MARKDOWN_SUFFIXES = frozenset({".md", ".markdown", ".mdx", ".qmd", ".rmd"})
NOTEBOOK_SUFFIX = ".ipynb"

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_BYTE_ORDER_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class Page:
    """`file` is named from the project's root. `lines` keep their ends."""

    file: str
    lines: list[str]
    mark: bytes = b""
    encoding: str = "utf-8"
    cell: int | None = None
    is_code: bool = False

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

    def dress(self, lines: Sequence[str], prefix: str, *, like: int) -> list[str]:
        """New lines, which end as the line at that index does."""
        ending = self.lines[like][len(self.lines[like].rstrip("\r\n")) :]
        return [(prefix + line if line else prefix.rstrip()) + ending for line in lines]

    @property
    def name(self) -> str:
        return cell_name(self.file, self.cell) if self.cell else self.file

    @property
    def text(self) -> str:
        return "".join(self.lines)

    @property
    def is_markdown(self) -> bool:
        return not self.is_code if self.cell else PurePosixPath(self.file).suffix.lower() in MARKDOWN_SUFFIXES

    def comment(self, text: str) -> str:
        return f"{{/* {text} */}}" if is_mdx(self.file) else f"<!-- {text} -->"


def is_mdx(file: str) -> bool:
    return file.lower().endswith(".mdx")


def read_pages(root: Path, file: str) -> list[Page]:
    """Each cell of a notebook is a page."""
    data = read_bytes(root / file)
    if not file.endswith(NOTEBOOK_SUFFIX):
        return [Page.decode(file, data)]
    try:
        code = code_cells(decode_file(data))
    except UsageError as error:
        if re.search(rb"(?i)end\s+evidence", data):
            raise UsageError(f"{file}: {error.cause}", error.remedy) from error
        return []
    texts = cell_texts(data).items()
    return [Page(file, _LINE.findall(text), cell=cell, is_code=cell in code) for cell, text in texts]


def write_page(root: Path, page: Page) -> None:
    path = root / page.file
    write_atomically(path, with_cell(read_bytes(path), page.cell, page.text) if page.cell else page.encode())
