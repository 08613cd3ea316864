"""The unaided fit of a model with several formulas: that of ``glm()``, and then a rough one with any group effects.

Rows that the model can fit without any noise, such as a level of one row or of tied values, are left out. Their
likelihood rises without end, and a default that gave way to it would hold nothing back.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from bayesreg.arguments import Array, Mask
from bayesreg.families.base import FamilyParameter
from bayesreg.likelihood.backfitting import backfit, fits_at, linear_of
from bayesreg.likelihood.curvature import curvature_at
from bayesreg.likelihood.likelihoods import Basis, Likelihoods
from bayesreg.likelihood.maxima import all_maxima
from bayesreg.likelihood.newton import units
from bayesreg.likelihood.penalized import NormalPrior, PenalizedFit, Regression, fit_penalized
from bayesreg.priors.defaults import Defaults
from bayesreg.priors.distributions import Distribution
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.marginal import Marginal
from bayesreg.priors.unaided import (
    CLEAR_OF_EDGE,
    MOST_DOUBLINGS,
    NEARLY_FIXED,
    NEARLY_FLAT,
    BasisPriors,
    UnaidedFit,
    affordable_loss,
    effect_columns,
    square_root,
)

_MOST_ATTEMPTS = 4  # Each leaves out the rows in which the last found no noise.
_TOLERANCE = 1e-9
_LEAST_INFORMATION = 1.0  # With less about its logarithm, a scalar has no estimate worth reaching for.
_FAR_OUT = 2.0  # Standard deviations of a scalar's default, past which a row counts as on the way to a flat edge.
_CHANCE_GAIN = 0.01  # How often noise alone gains enough likelihood there to widen the defaults.
_FLAT_SCALAR = NormalPrior(np.zeros(1), np.zeros((0, 1)))


def fit_several_formulas(priors: PriorsInForce, defaults: Defaults, usual: list[Distribution]) -> UnaidedFit | None:
    """``usual`` has every parameter's default before any widening. None if the data give no fit."""
    predictors, by_name = defaults.parts.predictors, {each.name: each for each in defaults.family.parameters}
    bases = [BasisPriors.of(predictor.number, priors, defaults, usual) for predictor in predictors]
    formulas = [
        Basis(by_name.get(predictor.parameter), basis.columns, rows.offset, rows.matrix)
        for predictor, basis, rows in zip(predictors, bases, defaults.encoded.predictors, strict=True)
    ]
    problem = Likelihoods.of(defaults.family, formulas, defaults.response)
    for _ in range(_MOST_ATTEMPTS):
        fitter = _Fitter(problem, bases, defaults, usual)
        fits, information = fitter.fit()
        noiseless = problem.noiseless(linear_of(problem, fits))
        if not noiseless.any() and np.isfinite(information).all():
            return fitter.summarize(fits, information)
        problem = replace(problem, counts=problem.counts * ~noiseless)
        if not noiseless.any() or not problem.counts.any():
            break
    return None


@dataclass
class _Fitter:
    """``separating`` marks each predictor's coefficients with no finite estimate; ``factors`` widen their priors.

    The predictors in ``held`` keep their usual priors, as if all their coefficients separated.
    """

    problem: Likelihoods
    bases: list[BasisPriors]
    defaults: Defaults
    usual: list[Distribution]

    def __post_init__(self) -> None:
        self.separating: list[Mask] = [np.zeros(len(basis.widths), dtype=bool) for basis in self.bases]
        self.factors = np.ones(len(self.bases))
        self.held = np.zeros(len(self.bases), dtype=bool)

    @cached_property
    def _sd_places(self) -> list[int]:
        return [index for index, each in enumerate(self.defaults.parts.blocks.parameters) if each.role == "sd"]

    def fit(self) -> tuple[list[PenalizedFit], Array]:
        """A fit for each basis, and the information about them all."""
        problem = self.problem
        found, heights = all_maxima(problem, _TOLERANCE)
        if np.isfinite(heights).any():
            maximum = found.only(int(np.argmax(heights)))
            fits, endless = fits_at(problem, maximum.points[0]), curvature_at(problem, maximum).endless
            self.separating = [basis.moved_by(each) for basis, each in zip(self.bases, endless, strict=False)]
            for number in problem.locations:
                self.separating[number] &= self.defaults.factorizations[number].constant == 0
            fits = self._held_back_from_edges(fits)
            if any(each.any() and not held for each, held in zip(self.separating, self.held, strict=True)):
                fits = self._tamed(fits)
            elif not self._sd_places and not self.held.any():
                return fits, problem.information_at(maximum.points)
        elif (noiseless := problem.noiseless(problem.linear(found.points)).any(axis=1)).any():
            return fits_at(problem, found.points[noiseless][0]), np.empty(0)
        else:  # The climb ended nowhere, so only the mean's priors can be judged.
            self.separating[1:] = [~each for each in self.separating[1:]]
            fits = self._under(self.factors, self._at_priors())
        if self._sd_places:
            fits = self._under(self.factors, self._with_effects(fits))
        return fits, block_diag(*(fit.information for fit in fits))

    def _priors(self, factors: Array) -> list[NormalPrior]:
        each = zip(self.bases, self.separating, factors, strict=True)
        of_formulas = [basis.nearly_flat(separating, factor) for basis, separating, factor in each]
        return [*of_formulas, *[_FLAT_SCALAR] * len(self.defaults.parts.scalars)]

    def _under(self, factors: Array, start: list[PenalizedFit]) -> list[PenalizedFit]:
        return backfit(self.problem, self._priors(factors), start)

    def _at_priors(self, fits: list[PenalizedFit] | None = None) -> list[PenalizedFit]:
        """The ``fits``, or else neutral ones, with each predictor that separates back at its priors' centre."""
        point = [basis.to_basis @ basis.center for basis in self.bases]
        centered = fits_at(self.problem, np.concatenate([*point, np.zeros(len(self.defaults.parts.scalars))]))
        for number, fit in enumerate(fits or ()):
            if number >= len(self.bases) or not self.separating[number].any():
                centered[number] = fit
        return centered

    def _height(self, fits: list[PenalizedFit]) -> float:
        with np.errstate(all="ignore"):
            return float(self.problem.total(self.problem.rows(linear_of(self.problem, fits)))[0])

    def _held_back_from_edges(self, fits: list[PenalizedFit]) -> list[PenalizedFit]:
        """Where the likelihood levels off, noise can put its top anywhere. Only a clear gain is worth reaching for."""
        for number, basis in enumerate(self.problem.bases[: len(self.bases)]):
            if (parameter := basis.parameter) is None or not parameter.levels_off:
                continue
            if parameter.default_yields and not self._nears_flat_edge(parameter, fits[number].eta):
                continue
            before, held = self.separating[number], self.held | (np.arange(len(self.bases)) == number)
            self.separating[number] = np.ones_like(before)
            trial = self._under(np.where(held, 1.0, NEARLY_FLAT), self._at_priors(fits))
            deviance = 2 * (self._height(fits) - self._height(trial))
            if parameter.default_yields and deviance > special.chdtri(len(before), _CHANCE_GAIN):
                self.separating[number] = before
            else:
                fits, self.held = trial, held
        return fits

    def _nears_flat_edge(self, parameter: FamilyParameter, eta: Array) -> bool:
        usual = Marginal(self.defaults.of_scalar(parameter, parameter.name), 0.0, parameter.upper)
        low, high = parameter.link.forward(usual.quantile(special.ndtr([-_FAR_OUT, _FAR_OUT])))
        return bool(eta.min() < low if parameter.edge[0] > 0 else eta.max() > high)

    def _tamed(self, fits: list[PenalizedFit]) -> list[PenalizedFit]:
        """Double the priors that hold back most, until they cost no more log likelihood than is affordable."""
        best = self._height(fits)
        fits = self._under(np.where(self.held, 1.0, NEARLY_FIXED), self._at_priors(fits))
        affordable = affordable_loss(best - self._height(fits))
        for _ in range(MOST_DOUBLINGS):
            fits = self._under(self.factors, fits)
            if best - self._height(fits) <= affordable:
                break
            pairs = zip(self._priors(self.factors)[: len(self.bases)], fits, strict=False)
            densities = [prior.log_density(fit.coefficients) for prior, fit in pairs]
            self.factors[np.argmin(np.where(self.held, np.inf, densities))] *= 2
        return fits

    def _with_effects(self, fits: list[PenalizedFit]) -> list[PenalizedFit]:
        """Every group term at zero; but the mean's are first fitted as if all rows shared the other parameters."""
        defaults, fits = self.defaults, list(fits)
        for predictor in defaults.parts.predictors:
            effects = effect_columns(predictor.parameter, defaults, self.usual)
            fits[predictor.number] = replace(fits[predictor.number], effects=tuple(effects.values()))
        if (mean := fits[0]).effects:
            counts = np.broadcast_to(self.problem.counts[0], len(mean.eta))
            offset = defaults.encoded.mean.offset
            rows = Regression(defaults.family, self.bases[0].columns, offset, defaults.response, counts)
            prior = self._priors(self.factors)[0]
            fits[0] = fit_penalized(rows, prior, mean.coefficients, rows.parameters_at(mean.eta), mean.effects)
        return fits

    def summarize(self, fits: list[PenalizedFit], information: Array) -> UnaidedFit:
        problem, blocks = self.problem, self.defaults.parts.blocks
        formulas = slice(0, problem.places[len(self.bases) - 1].stop)
        # The mean may be known a million times more precisely than sigma, so each is first put in its own unit.
        unit = units(information, problem.places)[formulas]
        root = square_root(information[formulas, formulas] * unit * unit[:, None]) / unit
        scales = np.full(len(self.usual), np.nan)
        for place, number in enumerate(range(len(self.bases), len(fits)), start=blocks.scalars.start):
            parameter, coordinate = problem.bases[number].parameter, problem.places[number].start
            assert parameter is not None
            if information[coordinate, coordinate] > (CLEAR_OF_EDGE if parameter.levels_off else _LEAST_INFORMATION):
                scales[place] = parameter.link.to_parameter(fits[number].coefficients[0])
        scales[self._sd_places] = [column.sd for fit in fits for column in fit.effects]
        each = zip(self.bases, self.separating, self.factors, strict=True)
        return UnaidedFit(
            root @ block_diag(*(basis.to_basis for basis in self.bases)),
            root @ np.concatenate([fit.coefficients for fit in fits[: len(self.bases)]]),
            scales[blocks.coefficients.stop :],
            np.concatenate([basis.widths * np.where(separating, factor, 1) for basis, separating, factor in each]),
            np.concatenate(self.separating),
            aliased=formulas.stop < blocks.coefficients.stop or not problem.counts.all(),
        )
