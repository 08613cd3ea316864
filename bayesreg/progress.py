"""One line of progress, shown only once work has taken a second, in a terminal or a notebook."""

import html
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass

DELAY = 1.0
_LOG_DELAY = 3.0
_REFRESH = 0.2


@dataclass
class Stage:
    """A step of the work. ``fraction`` says how much of it is done, where that is known."""

    label: str
    fraction: Callable[[], float] | None = None


# The open stages of this thread's work, outermost first.
_stages: ContextVar[list[Stage] | None] = ContextVar("stages", default=None)


@contextmanager
def stage(label: str, fraction: Callable[[], float] | None = None) -> Iterator[None]:
    """Announce a step. Stages nest, and the outermost one owns the line."""
    open_stages = _stages.get()
    if open_stages is not None:
        open_stages.append(Stage(label, fraction))
        try:
            yield
        finally:
            open_stages.pop()
        return
    open_stages, finished = [Stage(label, fraction)], threading.Event()
    # The context tells Jupyter which cell the thread's output belongs to.
    watcher = threading.Thread(target=copy_context().run, args=(_watch, open_stages, finished), daemon=True)
    token, process = _stages.set(open_stages), os.getpid()
    watcher.start()
    try:
        yield
    finally:
        _stages.reset(token)
        if os.getpid() == process:  # A forked child has no watcher, and the event's lock may be held for ever.
            finished.set()
            watcher.join()


@contextmanager
def unannounced() -> Iterator[None]:
    """For work on someone else's behalf, whose progress they show."""
    token = _stages.set([])
    try:
        yield
    finally:
        _stages.reset(token)


def _watch(open_stages: list[Stage], finished: threading.Event) -> None:
    started = time.monotonic()
    if finished.wait(DELAY):
        return None
    show = _notebook_line() if in_notebook() else _terminal_line()
    while True:
        stages = list(open_stages)
        # A loop of quick fits reports the loop, not each fit.
        current = next((step for step in stages if step.fraction), stages[-1])
        show(current.label, current.fraction and min(1.0, current.fraction()), time.monotonic() - started)
        if finished.wait(_REFRESH):
            return show(None, None, 0)


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


_Show = Callable[[str | None, float | None, float], None]


def _terminal_line() -> _Show:
    stream, announced, width = sys.stderr, set(), 0

    def show(label: str | None, fraction: float | None, seconds: float) -> None:
        nonlocal width
        if stream is None or stream.closed:
            return
        if stream.isatty():
            bar = "" if fraction is None else f" [{'#' * round(20 * fraction):<20}] {fraction:.0%}"
            line = "" if label is None else f"{label}{bar} {seconds:.0f} s"
            stream.write(f"\r{line:<{width}}" + ("\r" if label is None else ""))
            width = len(line)
        elif label is not None and label not in announced and seconds > _LOG_DELAY:  # A log gets each stage once.
            announced.add(label)
            stream.write(f"{label}...\n")
        stream.flush()

    return show


def _notebook_line() -> _Show:
    handle = sys.modules["IPython"].display.DisplayHandle()
    send = handle.display

    def show(label: str | None, fraction: float | None, seconds: float) -> None:
        nonlocal send
        value = "" if fraction is None else f' value="{fraction:.3f}"'
        page = "" if label is None else f"<progress{value}></progress> {html.escape(label)}, {seconds:.0f} s"
        send({"text/html": page, "text/plain": label or ""}, raw=True)
        send = handle.update

    return show
