"""Draw from a prior or a posterior, and try again while the diagnostics say so."""

from bayesreg.analysis.diagnostics import Diagnostics, diagnose
from bayesreg.analysis.laplace import sample_laplace
from bayesreg.bayes.chains import Chains, RunRecord
from bayesreg.bayes.request import Request
from bayesreg.bayes.sampling import draw_directly, first_attempt
from bayesreg.spec import Spec


def sample_and_diagnose(
    spec: Spec, request: Request, *, likelihood: bool
) -> tuple[Chains, RunRecord, Diagnostics | None]:
    """Sample, trying again while the diagnostics say so. Independent draws have none."""
    if request.sampler == "laplace":
        return *sample_laplace(spec, request), None
    if request.sampler == "direct":
        return *draw_directly(spec, request), None
    attempt = first_attempt(spec, request, likelihood=likelihood)
    while True:
        diagnostics = diagnose(spec, attempt.chains, attempt.record.modes)
        if not diagnostics.shortfall or (better := attempt.again(diagnostics.shortfall)) is None:
            return attempt.chains, attempt.record, diagnostics
        attempt = better
