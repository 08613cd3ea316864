"""What estimates with known standard errors say together, as in a meta-analysis."""

import pandas as pd

from bayesreg.analysis.inference import Inference
from bayesreg.analysis.prediction import predictive_spread
from bayesreg.analysis.spread import Summary
from bayesreg.analysis.unobserved import unlimited_outcome
from bayesreg.spec import Spec


def studies_can_differ(spec: Spec) -> bool:
    """Whether the model lets true effects vary beyond what the predictors explain."""
    return spec.design.additions.keeps_sigma or bool(spec.mean.groups)


def true_effects(inference: Inference, rows: pd.DataFrame, groups: list[str], summary: Summary) -> pd.DataFrame:
    """The true effect in a new study at each of the ``rows``: a new observation whose known error is zero."""
    spec = inference.spec
    if not spec.design.additions.keeps_sigma:
        return inference.predict(rows, inference.quantity("mean", False), summary, groups)
    quantity = unlimited_outcome(spec, with_errors=False)
    new = inference.new_rows(rows, quantity, groups)
    return predictive_spread(inference.uncertainty, new.encoded, new.response, quantity).table(summary, rows.index)
