"""One quiet look, applied to our own axes and never to the user's ``rcParams``."""

import io
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesreg.arguments import Array
from bayesreg.errors import BayesregError
from bayesreg.progress import in_notebook

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#B8A900",
)
INK, GREY, GRID = "#222222", "#8A8A8A", "#EBEBEB"
CYCLE = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW, INK)
METHOD_COLORS = {"theory": ORANGE, "bootstrap": GREEN, "prior": PINK, "posterior": BLUE}
MAX_PANELS = 120
MAX_VALUES = 200_000_000  # Simulated or predicted for one plot, which holds a few copies of them.
LARGEST = 1e150  # Matplotlib overflows on numbers whose squares do.
CAPPED = f"Values beyond {LARGEST:g} are drawn there."
_CAPTION_LINE = 0.15  # Inches.
_notes: WeakKeyDictionary[Axes, list[str]] = WeakKeyDictionary()


class Plot(Figure):
    """A figure that pyplot does not track, so a notebook shows it once and no loop can pile them up."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=100)
        return image.getvalue()

    def show(self, warn: bool = True) -> None:
        """Display it now: below the cell in a notebook, and in a window elsewhere."""
        if in_notebook():
            from IPython.display import display

            display(self)
            return
        from matplotlib import pyplot

        if self.canvas.manager is None:
            pyplot.figure(FigureClass=lambda *_, **__: self)
        pyplot.show()


def literal(text: object, width: int = 0) -> str:
    """Users' text, kept from being read as mathematics, and wrapped to ``width`` characters."""
    shown = "".join(char if char.isprintable() else " " for char in str(text))
    if width and len(shown) > width:
        lines = textwrap.wrap(
            shown.replace(":", ":\t"), width, max_lines=3, placeholder="…", expand_tabs=False, replace_whitespace=False
        )
        shown = "\n".join(lines).replace("\t", "")
    return shown.replace("$", r"\$")


def colors_for(methods: Sequence[str]) -> list[str]:
    """Each kind of method keeps its colour; a second of the same kind takes one that is free."""
    spare = [color for color in CYCLE[4:] + CYCLE[:4] if color not in {METHOD_COLORS[method] for method in methods}]
    return [
        spare[sum(m in methods[:j] for j, m in enumerate(methods[:k])) % len(spare)]
        if method in methods[:k]
        else METHOD_COLORS[method]
        for k, method in enumerate(methods)
    ]


def check_panels(count: int) -> None:
    if count > MAX_PANELS:
        raise BayesregError(
            f"This plot would have {count:,} panels; the limit is {MAX_PANELS}. Name fewer terms, groups or rows."
        )


def check_values(draws: int, each: int) -> None:
    if draws * each > MAX_VALUES:
        raise BayesregError(
            f"This plot would need {draws:,} draws of {each:,} numbers; the limit is {MAX_VALUES:,} in all. "
            f"Pass draws={max(1, MAX_VALUES // each)} or fewer."
        )


def panels(
    count: int, ax: Axes | None = None, *, columns: int = 3, size: tuple[float, float] = (3.3, 2.5), **sharing: Any
) -> tuple[Any, list[Axes]]:
    """A figure with ``count`` styled panels of about ``size`` inches each; or the user's ``ax``, for one panel."""
    if ax is not None:
        if count > 1 or not isinstance(ax, Axes):
            raise BayesregError(
                f"ax= takes one Matplotlib Axes, for a plot of one panel; this has {count}. Name one term."
            )
        return ax.figure, [_styled(ax)]
    check_panels(count)
    columns = 2 if (count, columns) == (4, 3) else min(count, columns)
    rows = math.ceil(count / columns)
    width, height = (6.6, max(size[1], 2.8)) if count == 1 else (max(6.6, size[0] * columns), size[1] * rows)
    figure = Plot(figsize=(width, height + 0.5), layout="constrained", facecolor="white")
    figure.get_layout_engine().set(wspace=0.06, w_pad=0.08, h_pad=0.06)
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).ravel())
    for unused in grid[count:]:
        unused.remove()
    return figure, [_styled(axes) for axes in grid[:count]]


def small_multiples(
    titles: Sequence[str], x: str, y: str, ax: Axes | None, *, sharey: bool = True
) -> tuple[Any, list[Axes]]:
    """A panel for each title, all along one x axis, with the axes named only at the figure's edges."""
    columns, size = (3, (2.9, 2.3)) if len(titles) <= 9 else (5, (2.2, 1.7))
    if len(titles) <= 4:
        size = (3.5, 3.1)
    figure, axes = panels(len(titles), ax, columns=columns, size=size, sharex=True, sharey=sharey)
    across = 1 if ax is not None else axes[0].get_gridspec().ncols
    for place, (panel, title) in enumerate(zip(axes, titles, strict=True)):
        is_lowest = place + across >= len(axes)
        panel.tick_params(labelbottom=is_lowest)
        panel.set_xlabel(literal(x if is_lowest else "", 30), fontsize=9.5, color=INK)
        panel.set_ylabel(literal("" if place % across else y, 22), fontsize=9.5, color=INK)
        panel.set_title(literal(title, int(11 * size[0])), loc="left", fontsize=9, color=INK)
    return figure, axes


def _styled(ax: Axes) -> Axes:
    ax.set_facecolor("white")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=8.5, length=3)
    ax.set_axisbelow(True)
    ax.grid(color=GRID, linewidth=0.8)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.get_offset_text().set_fontsize(8.5)
    return ax


def label(ax: Axes, x: object = "", y: object = "", title: object = "") -> None:
    ax.set_xlabel(literal(x, 70), fontsize=9.5, color=INK)
    ax.set_ylabel(literal(y, 45), fontsize=9.5, color=INK)
    if title:
        ax.set_title(literal(title, 38), loc="left", fontsize=10, color=INK)


def hide_heights(ax: Axes) -> None:
    """For densities, whose heights say nothing that the shape does not."""
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)


def note(ax: Axes, words: str) -> None:
    """Have the caption say what a panel leaves out. Whatever drops, thins or caps anything calls this."""
    _notes.setdefault(ax, []).append(words)


def note_tails(ax: Axes, share: float, what: str) -> None:
    """``share`` is the most that any one of the figure's curves or histograms loses."""
    if share > 0:
        rounded = float(f"{share:.2g}")
        note(ax, f"Far tails are not drawn: up to {percent(rounded)} of {what}.")


def drawable(ax: Axes, values: Array) -> Array:
    """Values held within what an axis can show."""
    if np.isnan(values).any():
        note(ax, "Undefined values and intervals are not drawn.")
    if not (np.abs(values) > LARGEST).any():
        return values
    note(ax, CAPPED)
    return np.clip(values, -LARGEST, LARGEST)


def caption(axes: Sequence[Axes], words: str) -> None:
    """Say what is drawn, and what is not: above our own figure, or above the panel in the user's."""
    words = " ".join([words, *dict.fromkeys(said for ax in axes for said in _notes.pop(ax, ()))])
    figure = axes[0].figure
    if isinstance(figure, Plot):
        lines = textwrap.wrap(words, int(figure.get_figwidth() * 14))
        figure.suptitle("\n".join(map(literal, lines)), x=0.01, ha="left", fontsize=9, color="#555555")
        figure.set_figheight(figure.get_figheight() + _CAPTION_LINE * max(0, len(lines) - 2))
    else:
        lines = [axes[0].get_title("left"), *map(literal, textwrap.wrap(words, 70))]
        axes[0].set_title("\n".join(filter(None, lines)), loc="left", fontsize=9, color=INK)


def legend(axes: Sequence[Axes], entries: Iterable[tuple[Any, object]]) -> None:
    """Below our own figure, where it hides nothing; inside the panel in the user's."""
    handles, names = zip(*entries, strict=True)
    texts, style = [literal(name, 45) for name in names], {"frameon": False, "fontsize": 8.5, "labelcolor": INK}
    figure = axes[0].figure
    if isinstance(figure, Plot):
        across = max(1, int(figure.get_figwidth() * 13 / (max(map(len, texts)) + 7)))
        figure.legend(handles, texts, loc="outside lower center", ncols=min(len(texts), across), **style)
    else:
        axes[0].legend(handles, texts, **style)


def percent(level: float) -> str:
    return f"{100 * level:g}%"
