"""Markov chains going wrong, on purpose: each pathology is really sampled, and comes with its repair."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.diagnostics import r_hat_steps as steps_of
from bayesreg.arguments import choose_seed
from bayesreg.errors import BayesregError, BayesregWarning, suggestion
from bayesreg.model import Model
from bayesreg.report.document import Block, Facts, Heading, Note, Printable, TableBlock
from bayesreg.results.bayesian import BayesianResult, Posterior


def _line() -> Model:
    rng = np.random.default_rng(2)
    x = rng.normal(size=100)
    return Model("y ~ x", {"x": x, "y": 1 + 2 * x + rng.normal(size=100)})


def _counts() -> Model:
    rng = np.random.default_rng(6)
    x = rng.normal(size=100)
    return Model("y ~ x", {"x": x, "y": rng.poisson(np.exp(1 + 0.5 * x))}, "poisson")


def _collinear() -> Model:
    rng = np.random.default_rng(3)
    height = rng.normal(170, 10, 100)
    legs = {f"{side}_leg": 0.45 * height + rng.normal(0, 0.001, 100) for side in ("left", "right")}
    return Model("height ~ left_leg + right_leg", {"height": height + rng.normal(0, 3, 100), **legs})


def _similar_groups() -> Model:
    rng = np.random.default_rng(4)
    return Model("y ~ 1 + (1 | group)", {"y": rng.normal(size=60), "group": np.repeat(np.arange(20), 3)})


def _conflicted() -> Model:
    y = np.random.default_rng(5).normal(size=20)
    priors = {"Intercept": "normal(0, 1)", "sigma": "normal(0, 10)"}
    return Model("y ~ 1", {"y": 10.93 + 0.4 * (y - y.mean()) / y.std()}, priors=priors)


@dataclass(frozen=True)
class _Recipe:
    """``mended`` holds the priors of the repair, where changing the call is not enough."""

    story: str
    model: Callable[[], Model]
    options: Mapping[str, Any]
    mended: Mapping[str, str] = field(default_factory=dict)


_RECIPES = {
    "short warm-up": _Recipe(
        "The chains start far away and get almost no warm-up, so the first draws record the journey.",
        _line,
        {"tune": 1, "init": {"Intercept": 30, "x": -30, "sigma": 40}},
    ),
    "stuck chain": _Recipe(
        "One chain starts where the expected counts are astronomical and the density is a cliff. "
        "Its step shrinks to nothing, and it never gets off.",
        _counts,
        {"init": [{}, {}, {}, {"x": 40}]},
    ),
    "ridge": _Recipe(
        "Two predictors are nearly the same, so only the sum of their coefficients is known. "
        "Without preconditioning, the chains must creep along a narrow ridge.",
        _collinear,
        {"precondition": False, "tune": 500},
    ),
    "funnel": _Recipe(
        "The groups hardly differ. As their standard deviation nears zero it squeezes their effects into a neck, "
        "which no single step size fits.",
        _similar_groups,
        {"precondition": False},
    ),
    "two modes": _Recipe(
        "The prior puts the mean near 0, and the data near 11. Either the prior is far off, or sigma is large. "
        "The repair is a prior that admits the data.",
        _conflicted,
        {},
        {"Intercept": "normal(0, 10)"},
    ),
    "step too large": _Recipe(
        "Each leapfrog step overshoots, so most proposals are rejected and the chains stand still.",
        _line,
        {"step_size": 4.0},
    ),
    "step too small": _Recipe(
        "Every proposal is accepted, but a thousand steps still go nowhere.", _line, {"step_size": 5e-5, "draws": 500}
    ),
}
PATHOLOGIES = tuple(_RECIPES)


class Pathology(Printable):
    """A model sampled badly (``broken``), and sampled well (``repaired``)."""

    def __init__(self, name: str, seed: int) -> None:
        self.name, self.seed, self._recipe = name, seed, _RECIPES[name]
        self.model = self._recipe.model()

    @cached_property
    def broken(self) -> Posterior:
        """The posterior from the faulty call. Its ``diagnose()`` names this pathology."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BayesregWarning)  # Failing is the point.
            return self.model.sample(seed=self.seed, **self._recipe.options)

    @cached_property
    def repaired(self) -> Posterior:
        """The posterior after the repair."""
        mended = self._recipe.mended
        return (self.model.with_priors(self.model.priors | mended) if mended else self.model).sample(seed=self.seed)

    def _blocks(self) -> list[Block]:
        recipe = self._recipe
        options = "".join(f"{name}={value!r}, " for name, value in recipe.options.items())
        changed = f".with_priors(model.priors | {dict(recipe.mended)!r})" if recipe.mended else ""
        calls = {
            "model": self.model.formula,
            "broken": f"model.sample({options}seed={self.seed})",
            "repaired": f"model{changed}.sample(seed={self.seed})",
        }
        return [
            Heading(self.name.capitalize()),
            Note(recipe.story),
            Facts(calls),
            Note(self.broken.diagnose().advice, warning=True),
        ]


def pathology(name: str, seed: int | None = 1) -> Pathology:
    """One of ``PATHOLOGIES``. The data are fixed, and ``seed`` is the sampler's."""
    if not isinstance(name, str) or name not in _RECIPES:
        raise BayesregError(f"There is no pathology {name!r}. {suggestion(str(name), _RECIPES)}")
    return Pathology(name, choose_seed(seed))


class RHatSteps(Printable):
    """R-hat for one term, by hand. ``chains`` has each half chain's mean and variance, and ``steps`` the rest."""

    def __init__(self, term: str, chains: pd.DataFrame, steps: pd.DataFrame) -> None:
        self.term, self.chains, self.steps = term, chains, steps

    def _blocks(self) -> list[Block]:
        return [
            Heading(f"R-hat for {self.term}, step by step"),
            Note("Split each chain in two, so that a drift within one shows as a disagreement between its halves."),
            TableBlock(self.chains),
            TableBlock(self.steps),
        ]


def r_hat_steps(result: BayesianResult, term: str) -> RHatSteps:
    """Work R-hat out from the within- and between-chain variances, up to the value that ``diagnose()`` reports."""
    if not isinstance(result, BayesianResult) or not result._by_nuts:
        got = "independent draws" if isinstance(result, BayesianResult) else f"a {type(result).__name__}"
        raise BayesregError(f"R-hat is for Markov chains, such as those of sample(); got {got}.")
    indices = result._spec.names.select(term)
    if len(indices) > 1:
        raise BayesregError(
            f"{term!r} has {len(indices)} columns; name one, such as {result._spec.labels[indices[0]]!r}."
        )
    return RHatSteps(result._spec.labels[indices[0]], *steps_of(result._chains.values[:, :, indices[0]]))
