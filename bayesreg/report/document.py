"""What a result says about itself, written once and shown as text or as HTML. All text is escaped here."""

import base64
import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd

from bayesreg.report.numbers import formatted

_WIDTH = 100
_MAX_ROWS = 120
# Colours are inherited or translucent, so that light and dark notebook themes both work.
_CELL = "padding:0.15em 0.7em;border:0;background:none;"
_RULE = "border-bottom:1px solid rgba(128,128,128,0.5);"


def _printable(text: str) -> str:
    """Control characters in a user's labels must not reach a terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def _html(text: str) -> str:
    # Notebooks typeset whatever lies between two dollar signs, unless they are in separate elements.
    return escape(_printable(text)).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


@dataclass(frozen=True)
class Heading:
    words: str

    def text(self) -> str:
        return _printable(self.words)

    def html(self) -> str:
        return f'<p style="margin:0.6em 0 0.3em"><strong>{_html(self.words)}</strong></p>'


@dataclass(frozen=True)
class Note:
    words: str
    warning: bool = False

    def text(self) -> str:
        if self.warning:
            return textwrap.fill(_printable(f"! {self.words}"), _WIDTH, subsequent_indent="  ")
        return textwrap.fill(_printable(self.words), _WIDTH)

    def html(self) -> str:
        mark = "border-left:3px solid #D55E00;padding-left:0.6em;" if self.warning else ""
        return f'<p style="margin:0.4em 0;max-width:55em;{mark}">{_html(self.words)}</p>'


@dataclass(frozen=True)
class Facts:
    """A name beside its words, or beside the first of several lines of them."""

    entries: Mapping[str, str | list[str]]

    @property
    def _lines(self) -> list[tuple[str, str]]:
        lines = []
        for name, entry in self.entries.items():
            first, *rest = [entry] if isinstance(entry, str) else entry
            lines += [(name, first), *(("", words) for words in rest)]
        return lines

    def text(self) -> str:
        width = max(len(_printable(name)) for name in self.entries) + 2
        return "\n".join(
            textwrap.fill(
                _printable(words),
                _WIDTH + width,
                initial_indent=f"  {_printable(name):<{width}}",
                subsequent_indent=" " * (width + 2),
            )
            for name, words in self._lines
        )

    def html(self) -> str:
        return _table([[(name, "left", "opacity:0.7;"), (words, "left", "")] for name, words in self._lines])


@dataclass(frozen=True)
class TableBlock:
    frame: pd.DataFrame
    most_rows: int = _MAX_ROWS

    def _rows(self) -> tuple[list[list[str]], list[str]]:
        """The header and body, and each column's alignment."""
        shown = formatted(self.frame.iloc[: self.most_rows])
        keys = [[str(part) for part in key] if isinstance(key, tuple) else [str(key)] for key in shown.index]
        for row, above in reversed(list(zip(keys[1:], keys, strict=False))):
            row[0] = "" if len(row) > 1 and row[0] == above[0] else row[0]
        rows = [["" if name is None else str(name) for name in (*shown.index.names, *shown.columns)]]
        rows += [key + cells for key, cells in zip(keys, shown.to_numpy().tolist(), strict=True)]
        if len(self.frame) > self.most_rows:
            rows.append([f"... {len(self.frame) - self.most_rows:,} more"] + [""] * (len(rows[0]) - 1))
        numeric = [pd.api.types.is_numeric_dtype(kind) for kind in self.frame.dtypes]
        return rows, ["right" if flag else "left" for flag in [False] * shown.index.nlevels + numeric]

    def text(self) -> str:
        rows, sides = self._rows()
        rows = [[_printable(cell).replace("\n", " ") for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        forms = [f"{'<' if side == 'left' else '>'}{width}" for side, width in zip(sides, widths, strict=True)]
        return "\n".join(("  " + "  ".join(map(format, row, forms))).rstrip() for row in rows)

    def html(self) -> str:
        rows, sides = self._rows()
        styles = [f"{_RULE}font-weight:600;"] + [""] * (len(rows) - 1)
        return _table(
            [
                [(cell, side, style) for cell, side in zip(row, sides, strict=True)]
                for row, style in zip(rows, styles, strict=True)
            ]
        )


def _table(rows: list[list[tuple[str, str, str]]]) -> str:
    lines = (
        '<tr style="background:none">'
        + "".join(f'<td style="{_CELL}text-align:{side};{style}">{_html(cell)}</td>' for cell, side, style in row)
        + "</tr>"
        for row in rows
    )
    style = (
        "border-collapse:collapse;margin:0.4em 0;table-layout:auto;font-size:inherit;font-variant-numeric:tabular-nums"
    )
    return f'<table style="{style}">{"".join(lines)}</table>'


@dataclass(frozen=True)
class Picture:
    figure: Any
    caption: str

    def text(self) -> str:
        return f"[{_printable(self.caption)}]"

    def html(self) -> str:
        image = io.BytesIO()
        self.figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
        source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
        width = round(self.figure.get_figwidth() * 96)
        return (
            f'<figure><img src="{source}" width="{width}" alt="{escape(self.caption)}">'
            f"<figcaption>{_html(self.caption)}</figcaption></figure>"
        )


Block = Heading | Note | Facts | TableBlock | Picture


class Printable:
    """Gives a class its text and its notebook display, from the blocks it describes itself with."""

    def _blocks(self) -> Sequence[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        blocks = self._blocks()
        gaps = [""] + ["\n" if isinstance(block, Heading) else "\n\n" for block in blocks[:-1]]
        return "".join(gap + block.text() for gap, block in zip(gaps, blocks, strict=True))

    def _repr_html_(self) -> str:
        content = "".join(block.html() for block in self._blocks())
        return f'<div class="bayesreg tex2jax_ignore mathjax_ignore">{content}</div>'


class Document(Printable):
    """Blocks that are shown as they are."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._content = blocks

    def _blocks(self) -> Sequence[Block]:
        return self._content
