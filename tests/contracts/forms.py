"""The models and the methods that the contracts run. Every model's mean has ``x + g``."""

import functools
from dataclasses import dataclass

from contracts.promises import Fit
from support import simulated

import bayesreg as br

METHODS = {
    "glm": lambda model: model.glm(),
    "robust": lambda model: model.glm(cluster="site"),
    "cases": lambda model: model.bootstrap(200, seed=1),
    "parametric": lambda model: model.bootstrap(200, "parametric", seed=1),
    "prior": lambda model: model.sample_prior(250, seed=1),
    "prior by NUTS": lambda model: model.sample_prior(250, sampler="nutpie", seed=1),
    "posterior": lambda model: model.sample(250, seed=1),
    "laplace": lambda model: model.sample(250, sampler="laplace", seed=1),
}


@dataclass(frozen=True)
class Form:
    """``varying`` is the family's parameter that has a formula, and ``coefficients`` are that formula's.

    ``effects`` are the columns that vary by site, and ``fixed`` pairs terms with their constant values.
    """

    formula: str
    varying: str | None = None
    coefficients: tuple[str, ...] = ()
    effects: tuple[str, ...] = ()
    fixed: tuple[tuple[str, float], ...] = ()

    def __str__(self):
        return self.formula + "".join(f", {term} = {value}" for term, value in self.fixed)


def with_formula_for(parameter, **options):
    return Form(f"y ~ x + g; {parameter} ~ x", parameter, (f"{parameter}_Intercept", f"{parameter}_x"), **options)


PLAIN = Form("y ~ x + g")
GROUPED = Form("y ~ x + g + (x | site)", effects=("Intercept", "x"))


@functools.cache
def fit_of(family, link, method, form):
    data = simulated(family, link, rows=240, group_sd=0.3 if "x" in form.effects else 0)
    data = data.set_axis(data.index + 1000)  # So that a row's label is not its position.
    priors = {term: f"constant({value})" for term, value in form.fixed}
    return Fit(METHODS[method](br.Model(form.formula, data, family, link, priors)), data, family, method, form)
