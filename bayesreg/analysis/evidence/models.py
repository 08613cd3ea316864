"""A model's evidence, and the ratio of two models' evidences."""

from collections.abc import Callable

import numpy as np

from bayesreg.analysis.bridging.draws import Estimate
from bayesreg.analysis.bridging.on_kernel import checked
from bayesreg.analysis.cross_validation.held_out import cases_in_rows
from bayesreg.analysis.cross_validation.same_data import common_scale
from bayesreg.analysis.evidence.fair_priors import check_chosen, check_proper, unshared, varying
from bayesreg.analysis.evidence.refitting import PriorWidths, Refits, Weighing, added
from bayesreg.priors.altered import widened


def evidence_by_width(model: Refits, indices: list[int]) -> Callable[[float], Estimate]:
    """The log evidence, with the priors of these parameters some times as wide."""
    widths = PriorWidths(model, len(indices))

    def at(width: float) -> Estimate:
        priors = widened(model.original.priors, indices, width)
        found = widths.fit_for(priors, width).log_integral(priors)
        return checked(found, "The evidence", "its weights are too uneven")

    return at


def weigh_model(model: Refits) -> Weighing:
    spec = model.original.fit.sample.spec
    check_proper(spec, "log_evidence()")
    why = "the evidence falls as any prior widens (in br.bayes_factor(a, b), priors that both models share cancel)"
    check_chosen(spec, varying(spec), "log_evidence()", why)
    return Weighing(evidence_by_width(model, varying(spec)), [spec.priors.names[k] for k in varying(spec)], [model])


def weigh_models(first: Refits, second: Refits) -> Weighing:
    """For the first, against the second. What is varied is what they do not share."""
    specs = [model.original.fit.sample.spec for model in (first, second)]
    log_jacobians = common_scale(dict(zip(("a", "b"), specs, strict=True)), "bayes_factor")
    shift = float(np.sum(cases_in_rows(specs[0]) * (log_jacobians[0] - log_jacobians[1])))
    for spec in specs:
        check_proper(spec, "bayes_factor")
    own = [unshared(first.original, specs[1]), unshared(second.original, specs[0])]
    for spec, indices in zip(specs, own, strict=True):
        check_chosen(
            spec, indices, "The Bayes factor", "the other model lacks it, or gives it another prior or meaning"
        )
    if not any(own):
        own = [varying(spec) for spec in specs]
    upper, lower = map(evidence_by_width, (first, second), own)
    names = dict.fromkeys(spec.priors.names[k] for spec, indices in zip(specs, own, strict=True) for k in indices)
    return Weighing(
        lambda width: added(added(upper(width), lower(width), -1), Estimate(shift, 0.0)), list(names), [first, second]
    )
