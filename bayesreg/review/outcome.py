"""Record a model's coding, and compare its outcome with the one that priors were derived for."""

import numpy as np

from bayesreg.design.columns import as_labels
from bayesreg.priors.coding import check_same_categories, check_same_meaning, record_coding
from bayesreg.priors.prior_set import Coding
from bayesreg.priors.status import Status
from bayesreg.spec import Spec


def coding_of(spec: Spec) -> Coding:
    node, status = spec.design.additions.status, None
    if node is not None and spec.event_status is not None:
        status = Status.of(node, spec.event_status, any_censored=bool(np.any(spec.response.censoring)))
    return record_coding(spec.design, spec.parameters, spec.family, spec.weights, spec.event, status)


def check_same_outcome(spec: Spec, then: Coding, now: Coding) -> None:
    check_same_meaning(then, now)
    if spec.family.thresholds_replace_intercept and spec.design.has_outcome:
        # The rows were read by the priors' categories, whatever order these data declare.
        declared = as_labels(spec.design.evaluator(spec.table).value(spec.design.outcome))
        check_same_categories(then, declared.levels, ordered=True)
