"""Integrate a held-out row's own group effects out of its density.

A row that is alone in its group, or nearly, decides that group's effects. Draws made with the row then never go where
they would without it, and draws made without it may never hit its likelihood. Either way a mean over draws fails.

Write the row's effects, of all its terms together, as u = L e, with e standard normal. Only one direction of e matters:
the one in which the row's linear predictor is still free, given the other rows of its groups. With a_j = L' z_j and
w_j the information in row j, that is (I + Σ_j w_j a_j a_j')^-1 a_0. So one dimension is integrated, whatever the
slopes, nesting or crossing. For normal errors this equals integrating over all of u; for any family it is valid.

Effects in another parameter's formula, as in ``sigma ~ (1 | g)``, give a second direction in the same way. Whatever
is not integrated, such as the effects in a third formula, stays as drawn, which is always valid.
Under the categorical family every category's predictor gives a direction.

Where a row stands for several cases, those that are not held out are among the other rows of its groups.
"""

from functools import cached_property

import numpy as np

from bayesreg.analysis.bridging.draws import outcome_at, with_linear
from bayesreg.analysis.cross_validation.quadrature import Conditional, FurtherEffect, SharedEffect, first_given_others
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, Indices
from bayesreg.parts.predictors import Predictor
from bayesreg.spec import Spec

# Terms are taken in rounds, by how many other rows their group has for each effect: larger groups cost more to
# integrate over, and hold their effects in place anyway.
ROWS_PER_EFFECT = (0, 4, 20)
MAX_OTHER_ROWS = 60
_RIDGE = 1e-14  # Relative; keeps a matrix invertible where the rows' information dwarfs the prior's.
_SECOND_INFORMATION = 2.0  # That of a normal row about log sigma. It only chooses a direction.
_CATEGORY_INFORMATION = 0.25  # Likewise, about log odds.

Terms = tuple[int, ...]


class OwnEffects:
    """For draws of a model of ``spec``'s rows. ``known`` counts the cases in each row that are conditioned on.

    The methods' ``removed`` is how much of the held-out row's own count is not: at most one case.
    """

    def __init__(self, sample: Sample, spec: Spec, known: Array) -> None:
        self.sample, self.spec, self.known = sample, spec, known
        self.rows = [spec.group_rows(group) for group in spec.groups]

    @cached_property
    def _members(self) -> list[list[Indices]]:
        """The known rows, by term and level."""
        known, members = np.flatnonzero(self.known), []
        for group, rows in zip(self.spec.groups, self.rows, strict=True):
            levels = rows.levels[known]
            ends = np.cumsum(np.bincount(levels, minlength=len(group.term.levels)))
            members.append(np.split(known[np.argsort(levels, kind="stable")], ends[:-1]))
        return members

    @cached_property
    def _roots(self) -> list[tuple[Array, Array]]:
        """Each term's L and its inverse, draw by draw."""
        roots = [group.covariance_root(self.sample.values) for group in self.spec.groups]
        return [(root, np.linalg.inv(root)) for root in roots]

    def _sharing(self, row: int, term: int) -> Indices:
        return self._members[term][self.rows[term].levels[row]]

    def _of(self, predictor: Predictor, terms: Terms) -> Terms:
        return tuple(term for term in terms if self.spec.groups[term] in predictor.groups)

    def rounds(self, row: int, removed: float = 0.0) -> list[Terms]:
        """The sets of terms to integrate over for this row, cheapest first: the mean's, and one other formula's."""
        sizes = [
            (np.maximum(self._others(row, (term,), removed)[1], 1).sum(), group.term.width)
            for term, group in enumerate(self.spec.groups)
        ]
        rounds = []
        for most in ROWS_PER_EFFECT:
            small = tuple(k for k, (others, width) in enumerate(sizes) if others <= min(most * width, MAX_OTHER_ROWS))
            of_the_mean, *of_the_rest = (self._of(predictor, small) for predictor in self.spec.predictors)
            if self.spec.family.predictor_for_each_category:
                rounds.append(small)
            else:
                rounds.append(of_the_mean + next(filter(None, of_the_rest), ()))
        return [terms for terms in dict.fromkeys(rounds) if terms]

    def _others(self, row: int, terms: Terms, removed: float) -> tuple[Indices, Array]:
        """The rows with known cases in the row's groups, and how many each has."""
        sharing = [self._sharing(row, term) for term in terms]
        others = sharing[0] if len(sharing) == 1 else np.unique(np.concatenate(sharing))
        counts = self.known[others] - removed * (others == row)
        return others[counts > 0], counts[counts > 0]

    def integrated(self, row: int, terms: Terms, rng: np.random.Generator, removed: float = 0.0) -> Conditional:
        """For each draw, one case of the row with its effects integrated out."""
        spec, family = self.spec, self.spec.family
        others, counts = self._others(row, terms, removed)
        rows, counts = np.append(row, others), np.append(removed or 1.0, counts)[:, None]
        outcome, further = outcome_at(self.sample, spec, rows), []
        alike = family.predictor_for_each_category  # Then the mean's predictor is only one among the others.
        with np.errstate(all="ignore"):
            for predictor in spec.predictors if alike else spec.predictors[1:]:
                if of_predictor := self._of(predictor, terms):
                    information = counts * (_CATEGORY_INFORMATION if alike else _SECOND_INFORMATION)
                    slope, drawn = self._line(rows, of_predictor, information)
                    base = predictor.linear(spec.encoded[rows], self.sample.values) - slope * drawn
                    further.append(FurtherEffect(predictor, base, slope, drawn))
                    # The mean's direction must not depend on the value that is integrated over.
                    outcome = with_linear(family, outcome, predictor, base)
            if family.has_categories:
                information = counts * _CATEGORY_INFORMATION
            else:
                information = counts * np.nan_to_num(outcome.at(family.start_eta(outcome.response)).information())
        slope, drawn = self._line(rows, () if alike else self._of(spec.mean, terms), information)
        shared = SharedEffect(
            family, outcome.at(outcome.eta - slope * drawn), slope, None if (counts == 1).all() else counts
        )
        return first_given_others(shared, drawn, rng, further)

    def _line(self, rows: Indices, terms: Terms, information: Array) -> tuple[Array, Array]:
        """The rows' slopes along the first row's free direction, and where along it each draw lies."""
        if not terms:
            return np.zeros((len(rows), len(self.sample))), np.zeros(len(self.sample))
        loadings = np.concatenate([self._loadings(rows, term) for term in terms], axis=2)
        standard = np.concatenate([self._standard_effects(rows[0], term) for term in terms], axis=1)
        direction = _free_direction(loadings, information)
        return np.einsum("rsk,sk->rs", loadings, direction), np.einsum("sk,sk->s", standard, direction)

    def _loadings(self, rows: Indices, term: int) -> Array:
        """a_j, as rows by draws by effects; zero for a row in another group than the first row's."""
        part = self.rows[term][rows]
        return np.tensordot(part.values * (part.levels == part.levels[0])[:, None], self._roots[term][0], (1, 1))

    def _standard_effects(self, row: int, term: int) -> Array:
        group = self.spec.groups[term]
        first = group.effects.start + self.rows[term].levels[row] * group.term.width
        return np.einsum("sij,sj->si", self._roots[term][1], self.sample.values[:, first : first + group.term.width])


def _free_direction(loadings: Array, information: Array) -> Array:
    """A unit vector for each draw; zero where the effects do not reach the first row."""
    direction, width = loadings[0], loadings.shape[2]
    if width > 1 and len(loadings) > 1:
        weighted = np.moveaxis(loadings[1:] * np.sqrt(information[1:, :, None]), 0, 1)
        gram = weighted.mT @ weighted
        diagonal = 1 + _RIDGE * np.trace(gram, axis1=1, axis2=2)
        direction = np.linalg.solve(gram + diagonal[:, None, None] * np.eye(width), direction[..., None])[..., 0]
    length = np.linalg.norm(direction, axis=1, keepdims=True)
    return direction / np.where(length > 0, length, 1.0)
