"""The verbs of results that are made of draws."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.by_category import CATEGORY
from bayesreg.analysis.hypothesis import read_restrictions, summarize_restrictions
from bayesreg.analysis.prediction import prediction_draws
from bayesreg.analysis.sample import Sample, decided_rows
from bayesreg.analysis.spread import EQUAL_TAILED, Spread
from bayesreg.arguments import Array, check_count
from bayesreg.errors import BayesregError
from bayesreg.memory import check_memory
from bayesreg.parts.parameters import R_SQUARED
from bayesreg.report.tables import readable
from bayesreg.results.result import Result


class DrawnResult(Result):
    """A result whose uncertainty is a set of draws."""

    @property
    def _uncertainty(self) -> Sample:
        raise NotImplementedError

    def _r_squared_spread(self) -> Spread:
        raise NotImplementedError

    @property
    def seed(self) -> int:
        """The seed that gives this result again."""
        return self._uncertainty.seed

    def draws(self, r_squared: bool = False, *, terms: str | list[str] | None = None) -> pd.DataFrame:
        """A column for each parameter, or for each of the ``terms``, indexed by ``chain`` and ``draw``."""
        values, names = self._uncertainty.values, pd.Index(self._spec.labels, name="term")
        chosen = slice(len(names)) if terms is None else self._spec.names.select(terms)
        chains = self._inference.chain_count
        index = pd.MultiIndex.from_product([range(chains), range(len(values) // chains)], names=["chain", "draw"])
        table = pd.DataFrame(values[:, chosen], index=index, columns=names[chosen], copy=True)
        if r_squared:
            table[R_SQUARED] = np.array(self._r_squared_spread().draws).ravel()
        return table

    def r_squared(self, level: float = 0.95, *, interval: str = EQUAL_TAILED) -> pd.Series:
        """The bootstrap or Bayesian R², with its interval."""
        return self._r_squared_spread().table(self._inference.summary(level, interval), pd.Index([R_SQUARED])).iloc[0]

    def glance(self) -> pd.Series:
        """The cases, the family's own parameters and R²."""
        spec = self._spec
        others = list(range(spec.coefficient_count, len(spec.parameters)))
        estimates: Array = self._inference.parameter_spread(others).estimate
        entries = {"n": spec.case_count} | dict(zip(spec.labels[spec.coefficient_count :], estimates, strict=True))
        return pd.Series(entries | {R_SQUARED: self._r_squared_spread().estimate[0]}, dtype=float)

    def predict_draws(
        self, new: Any = None, kind: str = "mean", draws: int | None = None, *, back_transform: bool = False,
        groups: bool | str | list[str] = True, parameter: str | None = None, seed: int | None = None,
    ) -> Any:  # fmt: skip
        """The draws behind ``predict``, as an xarray DataArray of draws by rows.

        Probabilities of categories have a third dimension, ``category``. A new observation of a category is its
        label, or missing in a row that has no answer.
        """
        import xarray

        sample, quantity = self._uncertainty, self._inference.quantity(kind, back_transform, parameter)
        if draws is not None and check_count("draws", draws) > len(sample):
            raise BayesregError(f"draws={draws:,} is more than the {len(sample):,} that this result has.")
        rows = self._inference.new_rows(new, quantity, groups)
        thinned = sample.thinned(None if draws is None else int(draws))
        remedy = "Pass draws= or fewer rows; predict() has no such limit."
        gives_labels = quantity.by_category and kind == "prediction"
        check_memory("The draws", len(thinned), len(rows.index) * (1 if gives_labels else quantity.width), 2, remedy)
        values = prediction_draws(thinned, rows, quantity, self._inference.seed(seed))
        values[:, rows.spread_out(decided_rows(sample, rows.encoded, quantity.predictors), False)] = np.nan
        coords = {"draw": np.arange(len(values)), "row": rows.index.to_flat_index().rename("row")}
        name = kind if parameter is None or kind == "link" else parameter
        if gives_labels:
            values = np.array([*quantity.categories, None])[np.nan_to_num(values, nan=-1).astype(np.intp)]
        elif quantity.by_category:
            coords[CATEGORY] = pd.Index(quantity.categories, name=CATEGORY)
        return xarray.DataArray(values, coords, tuple(coords), name=name)

    @readable
    def hypothesis(self, statement: str | list[str], level: float = 0.95, *, interval: str = EQUAL_TAILED) -> Any:
        """The interval of the left side less the right; for ``<`` or ``>``, also its ``probability``.

        The sides may be any arithmetic, as in ``"exp(x) < 0.8"``. A range, ``"-0.1 < x < 0.1"``, gives the interval of
        what lies between its ends. Inequalities joined by ``&`` give only the probability that all of them hold.
        """
        restrictions = read_restrictions(self._spec, statement)
        return summarize_restrictions(self._uncertainty, restrictions, self._inference.summary(level, interval))
