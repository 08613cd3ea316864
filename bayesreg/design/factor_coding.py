"""Choose how each factor is coded within each term: by all its levels, or by contrasts.

A term's columns add exactly what earlier terms do not already span. In ``y ~ a + a:b`` the term ``a:b`` could span
the intercept, ``a``, ``b`` and their interaction. The first two are taken, and the last two together are all levels
of ``a`` times the contrasts of ``b``. formulaic does that merging, once for each pattern of what is taken.
"""

import functools
import itertools
from collections.abc import Collection, Iterator

import pandas as pd
from formulaic import SimpleFormula
from formulaic.materializers import PandasMaterializer
from formulaic.parser.types import Factor, Term

from bayesreg.design.terms import Terms

_MAX_INTERACTING_FACTORS = 8
_TWO_LEVELS = pd.Categorical(["a", "b"])

# An atom and whether it drops a level; a term is one or more products of these.
Coded = tuple[tuple[int, bool], ...]


def code_factors(terms: Terms, factors: Collection[int]) -> Iterator[list[Coded]]:
    """For each term in turn, the products that make its columns."""
    spanned: set[frozenset[int]] = {frozenset()} if terms.intercept else set()
    for product in terms.products:
        whole = frozenset(product)
        crossed = [atom for atom in product if atom in factors]
        if all(whole - {atom} in spanned for atom in crossed):
            spanned.add(whole)
            yield [tuple((atom, atom in factors) for atom in product)]
            continue
        if len(crossed) > _MAX_INTERACTING_FACTORS:
            raise terms.atoms[product[0]].error(
                f"Without its lower-order terms, a term may cross at most {_MAX_INTERACTING_FACTORS} factors."
            )
        numeric = whole.difference(crossed)
        margins = {
            places: numeric.union(crossed[place] for place in places)
            for size in range(len(crossed) + 1)
            for places in itertools.combinations(range(len(crossed)), size)
        }
        taken = tuple(places for places, margin in margins.items() if margin in spanned)
        spanned.update(margins.values())
        yield [
            (*((crossed[place], reduced) for place, reduced in coded), *((atom, False) for atom in numeric))
            for coded in _remainder(len(crossed), taken)
        ]


@functools.lru_cache(maxsize=1024)
def _remainder(count: int, taken: tuple[tuple[int, ...], ...]) -> list[Coded]:
    """What the crossing of ``count`` factors adds to the margins that are ``taken``."""
    largest = [places for places in taken if not any(set(places) < set(other) for other in taken)]
    formula = [
        Term([Factor(f"v{place}", eval_method="lookup") for place in places] or [Factor("1", eval_method="literal")])
        for places in (*largest, range(count))
    ]
    prototype = pd.DataFrame({f"v{place}": _TWO_LEVELS for place in range(count)})
    matrix = PandasMaterializer(prototype).get_model_matrix(
        SimpleFormula(formula, _ordering="none"), output="numpy", na_action="ignore"
    )
    return [
        tuple((int(part.factor.expr[1:]), part.reduced) for part in scoped.factors)
        for scoped in matrix.model_spec.structure[-1].scoped_terms
    ]
