"""One HTML page that holds everything it shows, and may load nothing else."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from bayesreg.files import PathLike, write_atomically
from bayesreg.report.document import Block

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 62em; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere }
h2 { font-size: 1.2em; margin-top: 2em; border-bottom: 1px solid #ddd }
nav a { margin-right: 1.2em; color: #0072B2 }
section { overflow-x: auto }
figure { margin: 1.5em 0 }
img { max-width: 100%; height: auto }
figcaption, footer { color: #666; font-size: 0.9em }
footer { margin-top: 3em }
"""


def write_page(path: PathLike, title: str, sections: Mapping[str, Sequence[Block]], footer: str) -> Path:
    shown = [(name, blocks) for name, blocks in sections.items() if blocks]
    links = " ".join(f'<a href="#part-{k}">{escape(name)}</a>' for k, (name, _) in enumerate(shown))
    body = "\n".join(
        f'<section id="part-{k}"><h2>{escape(name)}</h2>\n' + "\n".join(block.html() for block in blocks) + "</section>"
        for k, (name, blocks) in enumerate(shown)
    )
    page = (
        f'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,">\n<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n'
        f"<body>\n<h1>{escape(title)}</h1>\n<nav>{links}</nav>\n{body}\n<footer>{escape(footer)}</footer>\n</body>\n</html>\n"
    )
    return write_atomically(path, page.encode(errors="replace"))
