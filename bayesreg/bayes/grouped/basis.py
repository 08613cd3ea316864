"""Which coefficients are solved for with the effects, in what basis, and their prior as a quadratic."""

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayesreg.arguments import Array, Indices
from bayesreg.bayes.kernel.layout import ThetaLayout
from bayesreg.bayes.quadratics import first_quadratic, inside
from bayesreg.bayes.rows import ReducedRows
from bayesreg.design.factorization import upper_triangle
from bayesreg.likelihood.penalized import NormalPrior
from bayesreg.priors.factors import PriorFactor
from bayesreg.spec import Spec


class CoefficientBasis:
    """The coefficients are ``origin + axes @ a``, where data and priors together make a roughly standard normal.

    The part of x after the effects is a, then the free values of any ``linked`` parameters, then any thresholds, then
    1. The linked are those that a joint prior ties to the coefficients, as it does log(sigma). Thresholds are there if
    they take the intercept's place, since the effects must follow them. The entries that are not solved for are called
    outer: they are ``mixing @ (what NUTS moves - outer_origin)``.
    """

    def __init__(self, spec: Spec, rows: ReducedRows, raw_effects: Indices) -> None:
        """With ``raw_effects``, NUTS moves those and every coefficient itself."""
        self.spec, priors, count = spec, spec.priors, spec.coefficient_count
        self.is_quadratic = np.array([priors.is_quadratic(k) for k in range(count)], dtype=bool)
        order = np.argsort(~self.is_quadratic, kind="stable")
        center, whitener = priors.normal_approximation
        stacked = np.vstack([first_quadratic(spec, rows), np.column_stack([whitener, whitener @ center])])
        triangle = upper_triangle(stacked[:, [*order, count]])
        self.axes = np.empty((count, count))
        self.axes[order] = solve_triangular(triangle[:-1, :-1], np.eye(count), check_finite=False)
        self.origin, of_mean = self.axes @ triangle[:-1, -1], spec.mean.coefficients.places
        self.origin[of_mean] = inside(rows.regression(spec.family), self.origin[of_mean])

        solved = 0 if len(raw_effects) else int(self.is_quadratic.sum())
        self.linked = [index for index in priors.joint_indices if index >= count and priors.joint_normal_factor]
        thresholds = range(count, count + len(spec.scalars)) if spec.family.thresholds_replace_intercept else ()
        self.width = count + len(self.linked) + len(thresholds)
        self.moved = [*raw_effects, *order[solved:], *range(count, len(spec.parameters))]
        self.place_of = {int(index): place for place, index in enumerate(self.moved) if index < len(spec.parameters)}
        self.moved_origin = np.append(np.zeros(len(raw_effects)), self.origin[order[solved:]])
        outer = len(self.moved_origin)
        self.moved_mixing = block_diag(np.eye(len(raw_effects)), triangle[solved:-1, solved:-1])[:, :outer]

        free_places = ThetaLayout(len(self.moved)).free(
            np.array([self.place_of[k] for k in self.linked], dtype=np.intp)
        )
        self.threshold_places = np.array([self.place_of[k] for k in thresholds], dtype=np.intp)
        self.outer_places = np.concatenate([np.arange(outer), free_places, self.threshold_places])
        self.outer_origin = np.append(self.moved_origin, np.zeros(self.width - count))
        self.mixing = np.eye(len(self.outer_places))
        self.mixing[:outer, :outer] = self.moved_mixing

    def is_solved_for(self, prior: PriorFactor) -> bool:
        """Whether the prior is part of the quadratic, and so needs no factor."""
        first = prior.places[0]
        return prior is self.spec.priors.joint_normal_factor or (
            first < len(self.origin) and bool(self.is_quadratic[first])
        )

    def prior_gram(self) -> Array:
        """G, such that the log of those priors is -v'Gv / 2 for v = (a, the later entries of x)."""
        priors, count = self.spec.priors, len(self.origin)
        values = np.zeros((len(priors.names), self.width + 1))  # Each parameter's free value, as a function of v.
        values[:count, :count], values[:count, -1] = self.axes, self.origin
        values[self.linked, count + np.arange(len(self.linked))] = 1.0

        def standardized(places: list[int], center: Array, whitener: Array) -> Array:
            return whitener @ np.column_stack([values[places, :-1], values[places, -1] - center])

        center, whitener = priors.normal_approximation
        alone = [index for index in range(count) if self.is_quadratic[index] and index not in priors.joint_indices]
        rows = standardized(alone, center[alone], whitener[np.ix_(alone, alone)])
        if joint := priors.joint_normal_factor:
            rows = np.vstack([rows, standardized(list(joint.places), joint.normal.mean, joint.whitener)])
        return rows.T @ rows

    def of_the_mean(self) -> tuple[Array, NormalPrior]:
        """Axes for the mean's coefficients alone, and in them a normal likeness of their prior."""
        places, (center, whitener) = self.spec.mean.coefficients.places, self.spec.priors.normal_approximation
        axes = self.axes if len(self.spec.predictors) == 1 else upper_triangle(self.axes[places].T).T
        return axes, NormalPrior(np.linalg.solve(axes, (center - self.origin)[places]), whitener[:, places] @ axes)
