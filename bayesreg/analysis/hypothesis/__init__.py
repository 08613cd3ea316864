"""Hypotheses such as ``"a = b"``, ``"exp(x) < 0.8"`` and ``"-0.1 < x < 0.1"``, on parameters or any named quantities.

``reading`` turns the text into ``restrictions`` on ``arithmetic``; ``on_draws`` and ``by_theory`` answer them,
with ``by_limits`` for variances and ``on_line`` for ratios and probabilities.
For quantities of your own, give their labels and the function that computes them, as ``function_spread`` takes it::

    def means(values):  # Draws by values, to draws by quantities.
        return values[:, :3] @ rows.T

    labels = ["Golden Rain", "Marvellous", "Victory"]
    answer_hypothesis("Victory > `Golden Rain`", labels, uncertainty, means, Summary(level=0.9))

A label may hold spaces and operators, as "B - A" does: the longest label that fits is read. Backticks are needed only
round a label that is a number, and to tell apart labels that differ only in their spaces.
"""

from collections.abc import Callable, Sequence

import pandas as pd

from bayesreg.analysis.hypothesis.by_theory import classical_test, delta_test, pooled_test
from bayesreg.analysis.hypothesis.on_draws import summarize_quantities, summarize_restrictions
from bayesreg.analysis.hypothesis.on_line import line_test
from bayesreg.analysis.hypothesis.reading import read_restrictions, read_restrictions_on
from bayesreg.analysis.sample import Sample, Uncertainty
from bayesreg.analysis.spread import Summary
from bayesreg.analysis.spread_on_line import Stretch
from bayesreg.arguments import Array

__all__ = ["answer_hypothesis", "classical_test", "pooled_test", "read_restrictions", "summarize_restrictions"]


def answer_hypothesis(
    statements: object,
    labels: Sequence[str],
    uncertainty: Uncertainty,
    function: Callable[[Array], Array],
    summary: Summary,
    stretch: Stretch | None = None,
    no_effect: float = 0.0,
) -> pd.Series | pd.DataFrame:
    """What a result's ``hypothesis`` gives, but about the quantities that ``function`` computes.

    ``stretch`` is the scale on which their own intervals are found. A bare label is set equal to ``no_effect``.
    """
    restrictions = read_restrictions_on(labels, statements, no_effect)
    if isinstance(uncertainty, Sample):
        return summarize_quantities(uncertainty, function, restrictions, summary, stretch)
    if stretch is not None and restrictions.is_of_single_quantities:
        return line_test(uncertainty, function, restrictions, stretch, summary.level)
    return delta_test(uncertainty, function, restrictions, summary.level)
