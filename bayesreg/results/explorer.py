"""What ``Model.explore()`` gives: sliders for the priors, and pictures that follow them."""

import gc
import html
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.analysis.borrowing import describe_borrowing
from bayesreg.analysis.dials import Dial, Setting, dials_of
from bayesreg.analysis.drawing import sample_and_diagnose
from bayesreg.analysis.planning.designs import balanced_order
from bayesreg.arguments import generator
from bayesreg.bayes.request import Request
from bayesreg.errors import BayesregError, BayesregWarning
from bayesreg.parallel import single_threaded_blas
from bayesreg.priors.scales import IDENTITY, LOG
from bayesreg.progress import in_notebook, unannounced
from bayesreg.report.numbers import number
from bayesreg.results.bayesian import Posterior, PriorDraws
from bayesreg.results.priors import Priors
from bayesreg.review import review
from bayesreg.spec import Spec

_DRAWS, _CHAINS = 1000, 2
_MOST_ROWS_PREDICTED = 1000
_WIDTH_DECADES = 2  # How far the width can go, either way.


@contextmanager
def _collecting_afterwards() -> Iterator[None]:
    """A figure is full of cycles. Were it to outlive a young collection, full ones would stall every tenth move."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.collect(1)
            gc.enable()


class Explorer:
    """``priors`` are those chosen so far, and ``code`` is the line that makes them."""

    def __init__(self, spec: Spec, seed: int) -> None:
        widgets = _ipywidgets()
        self._spec, self._seed, self._dials = spec, seed, dials_of(spec)
        if not self._dials:
            raise BayesregError("This model has no prior that a slider could move.")
        self._order = balanced_order(spec, generator(seed, "explore"))
        self._sliders: dict[Dial, tuple[Any, Any, Any]] = {}
        self._starts: dict[Dial, Setting] = {}  # As the sliders hold them, after rounding.
        self._joint_robust: Any = None
        self._at_first: Posterior | None = None

        self._chooser = widgets.Dropdown(options=[(dial.label, dial) for dial in self._dials], description="prior for")
        self._rows = widgets.IntSlider(len(spec), 1, len(spec), description="rows")
        self._shown_sliders, self._picture = widgets.HBox(), widgets.Image(format="png")
        self._picture.layout.max_width = "100%"
        self._words = widgets.HTML()
        self._words.add_class("tex2jax_ignore").add_class("mathjax_ignore")
        top = widgets.HBox([self._chooser, *([self._rows] if spec.design.has_outcome else [])])
        self.widget = widgets.VBox([top, self._shown_sliders, self._picture, self._words])
        for control in (self._chooser, self._rows):
            control.observe(self._redraw, "value")
        self._redraw()

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(self.widget)

    def __repr__(self) -> str:
        return self.code

    def _sliders_of(self, dial: Dial) -> tuple[Any, Any, Any]:
        """For the centre, the width and the weight of a vague part. The parameters of a joint prior share the last."""
        if dial not in self._sliders:
            widgets, step, (center, width, weight) = _ipywidgets(), 10.0**-dial.decimals, dial.start
            low, high = math.ceil(dial.low / step) * step, math.floor(dial.high / step) * step
            decade, shown = round(math.log10(width), 2), f".{max(0, dial.decimals)}f"
            on_scale = "" if dial.scale == IDENTITY else " of log" if dial.scale == LOG else " of logit"
            sliders = [
                widgets.FloatSlider(center, min=low, max=high, step=step, description="centre", readout_format=shown),
                widgets.FloatLogSlider(
                    width, min=decade - _WIDTH_DECADES, max=decade + _WIDTH_DECADES, step=0.02,
                    description=f"sd{on_scale}",
                ),
            ]  # fmt: skip
            if not dial.in_joint or self._joint_robust is None:
                sliders.append(widgets.FloatSlider(weight, min=0, max=0.99, step=0.01, description="robust"))
            for slider in sliders:
                slider.observe(self._redraw, "value")
            if dial.in_joint:
                self._joint_robust = self._joint_robust or sliders[2]
            self._sliders[dial] = (sliders[0], sliders[1], self._joint_robust if dial.in_joint else sliders[2])
            self._starts[dial] = self._setting(dial)._replace(robust=round(weight, 2))
        return self._sliders[dial]

    def _setting(self, dial: Dial) -> Setting:
        center, width, weight = (slider.value for slider in self._sliders[dial])
        return Setting(round(center, dial.decimals), float(f"{width:.3g}"), round(weight, 2))

    def _chosen(self) -> tuple[Priors, str]:
        """The priors, and the code that gives the same. A prior whose sliders have not moved stays as it was."""
        priors, code, entries, weight = Priors._of(self._spec.given, self._spec), "priors", dict[str, str](), None
        for dial in self._sliders:
            now, start = self._setting(dial), self._starts[dial]
            if not dial.in_joint:
                entries |= {dial.name: repr(dial.prior(now))} if now != start else {}
                continue
            weight = now.robust if now.robust != start.robust else None
            if moved := {
                key: new for key, new, old in zip(("center", "width"), now, start, strict=False) if new != old
            }:
                priors = priors.adjust(dial.name, **moved)
                code += f".adjust({dial.name!r}, {', '.join(f'{key}={value!r}' for key, value in moved.items())})"
        if weight is not None:
            priors, code = priors.robust(weight), f"{code}.robust({weight!r})"
        if entries:
            priors, code = priors | entries, f"{code} | {entries!r}"
        if priors._set.joint is None and priors._set.coding is None:
            written = {name: repr(prior) for name, prior in priors._set.entries.items()}
            return priors, f"priors = {written!r}"
        return priors, f"priors = {code}  # From the priors that the model was given."

    @property
    def priors(self) -> Priors:
        """The priors as the sliders have them, for ``model.with_priors``."""
        return self._chosen()[0]

    @property
    def code(self) -> str:
        """One line that makes those priors."""
        return self._chosen()[1]

    @_collecting_afterwards()
    def _redraw(self, _change: object = None) -> None:
        from bayesreg.plots.exploring import explorer_picture

        dial = self._chooser.value
        self._shown_sliders.children = self._sliders_of(dial)
        try:
            with unannounced(), single_threaded_blas():
                prior, posterior = self._fits()
                self._at_first = self._at_first or posterior
                shown = [each._inference if each else None for each in (prior, posterior, self._at_first)]
                self._picture.value = explorer_picture(dial.term, *shown)
            lines = [html.escape(each) for each in _findings(dial, posterior)]
        except BayesregError as error:
            self._picture.layout.visibility, lines = "hidden", [html.escape(str(error))]
        else:
            self._picture.layout.visibility = "visible"
        code = f'<pre style="white-space: pre-wrap; user-select: all">{html.escape(self.code)}</pre>'
        self._words.value = "".join(f'<p style="line-height: 1.4">{line}</p>' for line in lines) + code

    def _fits(self) -> tuple[PriorDraws | None, Posterior | None]:
        """A flat prior has no draws, and a model with no outcome has no posterior."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BayesregWarning)  # The model said these when it was made.
            spec = review(replace(self._spec, given=self.priors._set, frozen_priors=None))

        def first_rows(count: int) -> Spec:
            return spec.on_rows(np.sort(self._order[:count])).with_priors_frozen(spec.priors)

        few, request = first_rows(_MOST_ROWS_PREDICTED), Request("direct", _DRAWS, _CHAINS, self._seed)
        prior = None
        if not spec.design.has_outcome or all(each.distribution.proper for each in spec.priors.marginals.values()):
            prior = PriorDraws(few, *sample_and_diagnose(few, request, likelihood=False))
        if not spec.design.has_outcome:
            return prior, None
        seen = first_rows(self._rows.value)
        return prior, Posterior(seen, *sample_and_diagnose(seen, replace(request, sampler="nutpie"), likelihood=True))


def _findings(dial: Dial, posterior: Posterior | None) -> list[str]:
    if posterior is None:
        return ["The data have no outcome yet, so there is no posterior."]
    row = posterior.tidy().loc[dial.term]
    estimate, lower, upper = (number(row[name], row["std_error"]) for name in ("estimate", "lower", "upper"))
    found = f"{dial.term} is about {estimate}, with a 95% interval from {lower} to {upper}."
    return [f"{found} {describe_borrowing(posterior._uncertainty)}", *posterior._cautions()]


def _ipywidgets() -> Any:
    try:
        import ipywidgets
    except ImportError:
        raise BayesregError(
            "explore() needs bayesreg's 'explore' extra: pip install ipywidgets, and then restart Jupyter."
        ) from None
    if not in_notebook():
        raise BayesregError(
            "explore() shows sliders, so it needs a notebook: start one with 'jupyter lab'. In a script, try priors "
            "with model.with_priors(...), and look at sample_prior().plot.ppc() and sample().plot.update()."
        )
    return ipywidgets
