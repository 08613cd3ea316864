"""Why a sampler failed, in the formula's terms, and the call that would mend it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.diagnostics import AMPLE_DRAWS, MIN_ESS, Diagnostics
from bayesreg.arguments import Array
from bayesreg.bayes.chains import RunRecord
from bayesreg.classical.far_rows import far_column, in_a_level
from bayesreg.errors import counted, listing

FEWEST_DRAWS = 20  # In each chain, for any symptom to show.
_FEWEST_TO_TUNE = 20
_MOST_TERMS_TIMED = 30
_MOST_DRAWS_SHOWN, _MOST_CELLS = 200, 4_000_000  # Where a cause shows in the rows.
_MOSTLY = 0.5
NARROW_RIDGE = 0.005  # The smallest eigenvalue of the coefficients' correlation matrix.
# A funnel: the log of a scale varies by this much, and has this correlation with the log density.
FUNNEL_SD, _FUNNEL_CORRELATION = 0.35, -0.6
# A row with this leverage in sigma's formula has at most two others like it; and its log sigma varies by this much.
_LONELY_LEVERAGE, _LOOSE_SD = 0.3, 0.7
_DEEP_NECK = 5.0  # Between such a row's log sigma and the average row's.


@dataclass(frozen=True)
class Cause:
    """``name`` is one of a few fixed phrases; ``remedy`` holds a call."""

    name: str
    evidence: str
    remedy: str


def find_cause(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    """The likeliest cause. Root causes are tried first, since each also produces the symptoms of later ones."""
    if diagnostics.ok:
        return None
    detectors = (warm_up,) if _untuned(record) else _DETECTORS
    if diagnostics.chains.values.shape[1] < FEWEST_DRAWS:
        detectors = ()
    with np.errstate(all="ignore"):
        found = (cause for detect in detectors if (cause := detect(diagnostics, record)))
        return next(found, None) or too_few_draws(diagnostics, record)


def _untuned(record: RunRecord) -> bool:
    """A step that was never tuned can produce any symptom."""
    return record.settings.tune < _FEWEST_TO_TUNE and record.settings.step_size is None


def _terms(diagnostics: Diagnostics) -> Array:
    """Chains by draws by the parameters that are not fixed."""
    return diagnostics.chains.values[:, :, diagnostics.varying]


def _step_size(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    acceptance = diagnostics.chains.statistic("acceptance_rate").mean(axis=1)
    remedy = "sample(), which tunes the step for an acceptance of 0.8"
    if acceptance.max() < 0.55:
        evidence = (
            f"Only {acceptance.mean():.0%} of proposals are accepted: each step overshoots, so chains stand still."
        )
        return Cause("step too large", evidence, remedy)
    if acceptance.min() > 0.999 and diagnostics.depth_hits > diagnostics.draws / 2:
        evidence = (
            "Every proposal is accepted, yet trajectories end at the depth limit before turning: the chains creep."
        )
        return Cause("step too small", evidence, remedy)
    return None


def stuck_chain(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    values = _terms(diagnostics)
    if not values.size:
        return None
    quarter = values.shape[1] // 4
    spread = np.ptp(np.quantile(values[:, quarter:], [0.25, 0.75], axis=1), axis=0)
    moved = np.any(np.diff(values, axis=1) != 0, axis=2).mean(axis=1)
    still = spread < np.median(spread, axis=0) / 50
    stuck = np.flatnonzero((moved < 0.1) | (still.any(axis=1) & (sizes_by_chain(values).min(axis=1) < 20)))
    if not 0 < len(stuck) < len(values):
        return None
    chain = int(stuck[0])
    others = np.median(np.delete(values, stuck, axis=0), axis=(0, 1))
    term = int(np.argmax(np.nan_to_num(np.abs(np.median(values[chain], axis=0) - others) / np.median(spread, axis=0))))
    evidence = (
        f"Chain {chain} is stuck, with {diagnostics.varying_labels[term]} near "
        f"{np.median(values[chain, :, term]):.4g}, while the others move about {others[term]:.4g}."
    )
    return Cause("stuck chain", evidence, "sample() without init=, so that every chain starts near the mode")


def sizes_by_chain(values: Array) -> Array:
    """Chains by terms: each chain's effective sample size on its own."""
    return np.array([arviz_stats.mean_ess(chain[None, :, :_MOST_TERMS_TIMED]) for chain in values])


def _several_modes(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    values, labels = _terms(diagnostics), diagnostics.varying_labels
    if not labels:
        return None
    if record.modes:
        shares, places = zip(*record.modes, strict=True)
        centers = np.array(places)[:, diagnostics.varying]
        term = int(np.argmax(np.ptp(centers, axis=0) / values.std(axis=1).min(axis=0)))
        where = " and ".join(
            f"{c:.4g} (about {share:.0%} of the mass)" for share, c in zip(shares, centers[:, term], strict=True)
        )
    else:
        apart = np.ptp(values.mean(axis=1), axis=0) / values.std(axis=1).max(axis=0)
        term = int(np.argmax(np.nan_to_num(apart)))
        if not apart[term] > 4 or not sizes_by_chain(values).min() > values.shape[1] / 20:
            return None
        where = f"{values[:, :, term].mean(axis=1).min():.4g} and {values[:, :, term].mean(axis=1).max():.4g}"
    return Cause(
        "two modes",
        f"The posterior has separate peaks, with {labels[term]} near {where}. Chains seldom cross, so the draws do not "
        "weigh the peaks correctly.",
        "model.with_priors(model.priors.widen(10)).sample() if a prior conflicts with the data; "
        "otherwise the data support two fits: look for far rows, or choose by a prior",
    )


def _torn_group(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    """Under heavy-tailed errors, a group whose rows disagree can follow either side."""
    effects = diagnostics.effects
    family = diagnostics.spec.family
    if not diagnostics.effect_problems or not (family.several_peaks and family.eta_has_own_unit):
        return None
    worst = int(np.argmin(np.nan_to_num(effects.convergence[:, 1])))
    draws = diagnostics.chains.values[:, :, effects.places[worst]]
    step = float(np.median(np.abs(np.diff(draws, axis=1))))
    low, high = np.quantile(draws, [0.02, 0.98])
    if not high - low > 8 * step:
        return None
    return Cause(
        "two modes",
        f"The effect {effects.names[worst]} has separate peaks, between {low:.4g} and {high:.4g}, since its group's "
        "rows disagree with each other or with the other groups. Chains seldom cross, so the draws do not weigh the "
        "peaks correctly.",
        "checking that group's rows for a slip, or sample(draws=20000), in which chains cross more often",
    )


def warm_up(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    heights = diagnostics.chains.statistic("lp")
    low, middle = np.quantile(heights[:, heights.shape[1] // 2 :], [0.05, 0.5], axis=1)
    travelling = bool(np.any(heights[:, 0] < middle - 6 * (middle - low) - 5)) and record.settings.tune < 500
    if not travelling and not _untuned(record):
        return None
    evidence = "chains were still travelling towards the posterior" if travelling else "the step size was not yet tuned"
    return Cause(
        "short warm-up", f"After {counted(record.settings.tune, 'warm-up draw')} {evidence}.", "sample(tune=1000)"
    )


def _ridge(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    spec = diagnostics.spec
    slow = diagnostics.depth_hits > 0 or not record.preconditioned
    # The first threshold stands for the intercept. The others follow it, whatever the columns are.
    count = spec.coefficient_count + 1 if spec.family.thresholds_replace_intercept else spec.coefficient_count
    places = diagnostics.varying[diagnostics.varying < count]
    if len(places) < 2 or not slow:
        return None
    coefficients = diagnostics.chains.values[:, :, places].reshape(diagnostics.draws, -1)
    sizes, axes = np.linalg.eigh(np.nan_to_num(np.corrcoef(coefficients.T)))
    if sizes[0] > NARROW_RIDGE or len(np.unique(coefficients[:, 0])) < 100:
        return None
    involved = [spec.labels[k] for k in places[np.abs(axes[:, 0]) > 0.3 * np.abs(axes[:, 0]).max()]]
    remedy = "centring or dropping one of these columns, or giving them tighter priors"
    return Cause(
        "ridge",
        f"The columns {listing(involved)} are nearly collinear, so their coefficients lie along a narrow ridge.",
        remedy if record.preconditioned else f"sample(precondition=True), which straightens the ridge; or {remedy}",
    )


def _funnel(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    spec, chains = diagnostics.spec, diagnostics.chains
    if not spec.groups and spec.case_count > 2 * spec.coefficient_count:
        return None  # Ample rows keep every scale from zero.
    later = slice(chains.values.shape[1] // 2, None)
    heights = chains.statistic("lp")[:, later].ravel()
    for index in diagnostics.varying:
        parameter = spec.parameters[index]
        if (parameter.lower, parameter.upper) != (0, np.inf):
            continue
        # The neck of a funnel is where the density is highest, since everything else is squeezed there.
        logs = np.log(chains.values[:, later, index].ravel())
        if logs.std() > FUNNEL_SD and np.corrcoef(logs, heights)[0, 1] < _FUNNEL_CORRELATION:
            remedy = (
                f"sample(target_accept=0.99), or a prior that keeps {parameter.name} from zero, such as a lognormal"
            )
            return Cause(
                "funnel",
                f"As {parameter.name} nears zero it squeezes other parameters into a neck too narrow for one "
                "step size.",
                remedy if record.preconditioned else "sample(precondition=True), which removes the neck",
            )
    return None


def _few_rows_for_a_formula(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    """The mean can pass through a row or two, and nothing then keeps their own sigma from zero."""
    spec = diagnostics.spec
    if not diagnostics.divergences and not diagnostics.depth_hits and diagnostics.draws < AMPLE_DRAWS:
        return None
    spreads = [parameter.name for parameter in spec.family.parameters if parameter.governs == "spread"]
    for predictor in (each for each in spec.predictors if each.parameter in spreads):
        qr, matrix = spec.factorizations[predictor.number], spec.encoded.predictors[predictor.number].matrix
        leverage = qr.full_rank.distances(matrix[:, qr.independent])
        rows = np.flatnonzero(leverage >= _LONELY_LEVERAGE)
        coefficients = diagnostics.chains.values[:, :, predictor.coefficients.places].reshape(diagnostics.draws, -1)
        # About the average row's value, since chains that are caught in the neck hardly vary.
        departures = coefficients @ (matrix[rows] - spec.column_means[predictor.number]).T
        caught = np.abs(departures.mean(axis=0)) > _DEEP_NECK
        widths = np.where(caught, np.inf, (coefficients @ matrix[rows].T).std(axis=0))
        if not np.any(widths > _LOOSE_SD):
            continue
        row = rows[np.argmax(widths)]
        alike = np.all(matrix == matrix[row], axis=1)
        column = np.argmax(np.abs(matrix[row]) * coefficients.std(axis=0))
        term = spec.parameters[predictor.coefficients.indices[column]]
        evidence = f"{term.name} rests on {spec.table.locate(alike)}"
        remedy = f"a simpler formula for {predictor.parameter}, or tighter priors on it"
        if far := far_column(spec, predictor.number, alike):
            evidence, remedy = f"{far.coefficient} rests on {spec.table.locate(alike)}: {far.evidence}", far.remedy
        elif in_a_level(spec, predictor.number, alike):
            grouped = f"{predictor.parameter} ~ (1 | g)"
            remedy = f"merging rare levels, or a group term such as {grouped!r} in place of a factor"
            if term.role != "intercept" and matrix[row, column] == 1:  # Otherwise its units are not known.
                remedy += f", or priors={{{term.name!r}: 'normal(0, 0.5)'}}"
        return Cause(
            "funnel",
            f"{evidence}. The mean can pass through so few, and their "
            f"{predictor.parameter} then squeezes it into a neck too narrow for one step size.",
            remedy,
        )
    return None


def _some_linear_predictors(diagnostics: Diagnostics) -> Array:
    """The mean's, as rows by a few draws."""
    spec, values = diagnostics.spec, diagnostics.chains.values.reshape(diagnostics.draws, -1)
    count = min(_MOST_DRAWS_SHOWN, max(FEWEST_DRAWS, _MOST_CELLS // len(spec)))
    return spec.mean.linear(spec.encoded, values[:: max(1, len(values) // count)])


def _end_of_the_link(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    """Under a link such as the identity, the posterior stops dead where some row's mean becomes impossible."""
    spec, family = diagnostics.spec, diagnostics.spec.family
    if not diagnostics.divergences or not family.link.is_bounded:
        return None
    eta = _some_linear_predictors(diagnostics)
    reaching = {end: np.abs(eta - end).min(axis=1) < eta.std(axis=1) / 2 for end in family.eta_range}
    end, near = max(reaching.items(), key=lambda item: int(item[1].sum()))
    if not near.any():
        return None
    return Cause(
        "end of the link",
        f"Under the {family.link.name} link, the mean comes up against {family.link.inverse(np.array(end)):g} in "
        f"{spec.table.locate(near)}. The posterior ends there at a wall, which the sampler runs into.",
        f"link={family.links[0].name!r}, which has no such end, and marginal_effects() for differences or ratios",
    )


def _deep_truncation(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    """The far tail of a distribution looks the same from many centres, each with its own spread."""
    spec = diagnostics.spec
    if not spec.design.additions.is_truncated or not (diagnostics.divergences or diagnostics.depth_hits):
        return None
    response = spec.response.mapped(lambda column: column[:, None])
    centers = spec.family.link.inverse(_some_linear_predictors(diagnostics)) * response.trials
    share = np.mean((centers < response.lower) | (centers > response.upper))
    if share < _MOSTLY:
        return None
    return Cause(
        "deep truncation",
        f"The distribution's centre lies outside the truncation in {share:.0%} of rows and draws. The rows then show "
        "only a tail, which many centres and spreads fit about equally well.",
        "priors that say where the centre can be, such as on 'centered_intercept'; or a family that has this shape "
        "without truncation",
    )


def sharp_curvature(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    if not diagnostics.divergences:
        return None
    remedy = "sample(target_accept=0.99, tune=1000)"
    if record.settings.target_accept >= 0.99:
        remedy = "tighter or lighter-tailed priors on the terms that plot.pairs() shows diverging"
    return Cause(
        "sharp curvature",
        "Part of the posterior bends too sharply for the step size, and is explored too little.",
        remedy,
    )


def too_few_draws(diagnostics: Diagnostics, record: RunRecord) -> Cause:
    smallest = np.nan_to_num(diagnostics.sizes, nan=MIN_ESS).min(initial=MIN_ESS)
    factor = float(np.clip(2 * MIN_ESS / max(smallest, 1), 2, 20))
    draws = max(1000, 1000 * int(np.ceil(record.settings.draws * factor / 1000)))
    return Cause("too few draws", "The chains are too short to pin the posterior down.", f"sample(draws={draws})")


_DETECTORS: tuple[Callable[[Diagnostics, RunRecord], Cause | None], ...] = (
    _step_size, _end_of_the_link, _deep_truncation, _few_rows_for_a_formula, _funnel, stuck_chain, warm_up,
    _several_modes, _torn_group, _ridge, sharp_curvature,
)  # fmt: skip
