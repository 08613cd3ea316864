"""How well a posterior predicts rows it has not seen: PSIS-LOO with exact refits, and K-fold.

Vehtari, Gelman and Gabry (2017), "Practical Bayesian model evaluation using leave-one-out cross-validation and WAIC".
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.diagnostics import sample_and_diagnose
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, Indices, blocks, check_count, generator
from bayesreg.bayes.chains import Chains
from bayesreg.bayes.request import Request
from bayesreg.classical.anova import check_same_rows
from bayesreg.design.transforms import outcome_transform
from bayesreg.errors import BayesregError, FitError
from bayesreg.parallel import run_batches, run_in_turn
from bayesreg.spec import Spec

MAX_REFITS = 100
MIN_DRAWS = 100


def log_likelihood(posterior: Sample, spec: Spec, rows: slice | Indices) -> Array:
    """Rows by draws."""
    eta = posterior.eta(spec.predictors[rows])
    with np.errstate(all="ignore"):
        return spec.family.log_density(spec.y[rows, None], eta, posterior.extras, spec.size[rows, None])


def _log_mean_exp(values: Array) -> Array:
    top = values.max(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        return np.where(np.isfinite(top[:, 0]), np.log(np.exp(values - top).mean(axis=1)) + top[:, 0], top[:, 0])


def _transforms(
    posterior: Sample, spec: Spec, rows: slice | Indices, weights: Array, rng: np.random.Generator
) -> Array:
    """Each row's place in its predictive distribution, under ``weights`` on the draws; ties fall at random."""
    eta = posterior.eta(spec.predictors[rows])
    simulated, y = spec.family.simulate(rng, eta, posterior.extras, spec.size[rows, None]), spec.y[rows, None]
    return np.sum(weights * ((simulated < y) + rng.random(y.shape) * (simulated == y)), axis=1)


@dataclass(frozen=True)
class _Refit:
    """Sample again without some rows, under the same priors and coding, and score those rows."""

    spec: Spec
    seed: int

    def __call__(self, held_out: Indices) -> tuple[Array, Array, bool]:
        spec, rng = self.spec, generator(self.seed, "refit", int(held_out[0]))
        training = spec.refit(np.delete(np.arange(len(spec)), held_out))
        request = Request("nutpie", 1000, 4, int(rng.integers(2**62)))
        try:
            chains, _, diagnostics = sample_and_diagnose(training, request, likelihood=True)
        except FitError as error:
            raise FitError(
                f"The model cannot be refitted without row {spec.table.index[held_out[0]]!r}. {error}"
            ) from None
        posterior = Sample(training, chains.pooled(), spec.family, self.seed)
        parts = [held_out[block] for block in blocks(len(held_out), len(posterior))]
        elpd = np.concatenate([_log_mean_exp(log_likelihood(posterior, spec, part)) for part in parts])
        pit = np.concatenate([_transforms(posterior, spec, part, np.array(1 / len(posterior)), rng) for part in parts])
        return elpd, pit, diagnostics is None or diagnostics.ok


@dataclass(frozen=True, eq=False)
class Scores:
    """One value a row: the log predictive density held out (``elpd``) and in sample (``lpd``).

    ``exact_pit`` is NaN except where a refit gave it; ``pareto_k`` is None for K-fold.
    """

    posterior: Sample
    method: str
    elpd: Array
    lpd: Array
    pareto_k: Array | None
    exact_pit: Array
    failed_refits: int
    relative_ess: float = 1.0

    @property
    def refitted(self) -> Array:
        return ~np.isnan(self.exact_pit)

    @property
    def threshold(self) -> float:
        """The Pareto k above which importance sampling is unreliable, given this many draws."""
        return min(0.7, 1 - 1 / np.log10(len(self.posterior)))

    @property
    def unreliable(self) -> int:
        return 0 if self.pareto_k is None else int(np.sum((self.pareto_k > self.threshold) & ~self.refitted))

    @cached_property
    def pit(self) -> Array:
        posterior, spec = self.posterior, self.posterior.spec

        def run(batch: tuple[int, slice]) -> Array:
            number, rows = batch
            log_weights = arviz_stats.smoothed_loo_weights(log_likelihood(posterior, spec, rows), self.relative_ess)[0]
            return _transforms(posterior, spec, rows, np.exp(log_weights), generator(posterior.seed, "pit", number))

        if self.refitted.all():
            return self.exact_pit
        smoothed = np.concatenate(run_batches("LOO-PIT", run, list(enumerate(blocks(len(spec), len(posterior))))))
        return np.where(self.refitted, self.exact_pit, np.clip(smoothed, 0, 1))


def _with_refits(scores: Scores, folds: Sequence[Indices], seed: int, executor: Executor | None) -> Scores:
    elpd, pit, failed = scores.elpd.copy(), scores.exact_pit.copy(), 0
    refits = run_in_turn("Refitting", _Refit(scores.posterior.spec, seed), folds, executor)
    for rows, (exact, transforms, converged) in zip(folds, refits, strict=True):
        elpd[rows], pit[rows], failed = exact, np.clip(transforms, 0, 1), failed + (not converged)
    return replace(scores, elpd=elpd, exact_pit=pit, failed_refits=failed)


def leave_one_out(
    posterior: Sample, chains: Chains, refit: bool | None, seed: int, executor: Executor | None
) -> Scores:
    """``refit`` None refits the unreliable rows unless there are very many; True refits them all."""
    spec = posterior.spec
    if len(posterior) < MIN_DRAWS or len(spec) < 2:
        raise BayesregError(f"LOO needs {MIN_DRAWS} draws and 2 rows; there are {len(posterior)} and {len(spec)}.")
    sizes = arviz_stats.mean_ess(chains.values[:, :, : len(spec.parameters)][:, :, :20])
    relative = float(np.clip(np.nan_to_num(np.median(sizes) / len(posterior), nan=1.0), 0.1, 1.0))

    def run(rows: slice) -> Array:
        pointwise = log_likelihood(posterior, spec, rows)
        log_weights, shapes = arviz_stats.smoothed_loo_weights(pointwise, relative)
        held_out = _log_mean_exp(pointwise + log_weights) + np.log(len(posterior))
        return np.column_stack([held_out, _log_mean_exp(pointwise), shapes])

    elpd, lpd, shapes = np.vstack(run_batches("Leaving each row out", run, blocks(len(spec), len(posterior)))).T
    scores = Scores(posterior, "LOO", elpd, lpd, shapes, np.full(len(spec), np.nan), 0, relative)
    rows = np.flatnonzero(shapes > scores.threshold)
    if refit is False or (refit is None and len(rows) > MAX_REFITS):
        return scores
    return _with_refits(scores, list(rows[:, None]), seed, executor)


def k_fold(posterior: Sample, folds: object, by: str | None, seed: int, executor: Executor | None) -> Scores:
    """With ``by``, the rows of each group are held out together."""
    spec = posterior.spec
    units = np.arange(len(spec)) if by is None else spec.labels_of(by).codes
    available = int(units.max()) + 1
    if available < 2:
        raise BayesregError("K-fold needs at least two rows or groups to hold out in turn.")
    count = check_count("folds", min(10, available) if folds is None else folds, 2, available)
    fold = (generator(seed, "folds").permutation(available) % count)[units]
    lpd = run_batches(
        "Scoring", lambda rows: _log_mean_exp(log_likelihood(posterior, spec, rows)), blocks(len(spec), len(posterior))
    )
    missing = np.full(len(spec), np.nan)
    scores = Scores(
        posterior, f"{count}-fold{f' by {by}' if by else ''}", missing, np.concatenate(lpd), None, missing, 0
    )
    return _with_refits(scores, [np.flatnonzero(fold == k) for k in range(count)], seed, executor)


def total_and_error(pointwise: Array) -> tuple[float, float]:
    return float(pointwise.sum()), float(np.sqrt(len(pointwise) * pointwise.var(ddof=1)))


def compare_scores(scores: dict[str, Scores]) -> pd.DataFrame:
    """Best first. A difference's error comes from the paired rows, and is usually far below either model's own."""
    pointwise = _on_one_scale(list(scores.values()))
    best = pointwise[np.argmax(pointwise.sum(axis=1))]
    rows = [
        (*total_and_error(own), float((each.lpd - each.elpd).sum()), *total_and_error(own - best), each.unreliable)
        for own, each in zip(pointwise, scores.values(), strict=True)
    ]
    columns = ["elpd", "std_error", "p_loo", "elpd_diff", "diff_std_error", "unreliable_rows"]
    table = pd.DataFrame(rows, index=pd.Index(list(scores), name="model"), columns=columns)
    table.insert(5, "weight", stacking_weights(pointwise))
    return table.sort_values("elpd", ascending=False, kind="stable")


def _on_one_scale(scores: list[Scores]) -> Array:
    """Models by rows. Densities of log(y) or sqrt(y) become densities of y, if the outcomes differ that way."""
    specs = [each.posterior.spec for each in scores]
    for spec, each in zip(specs[1:], scores[1:], strict=True):
        check_same_rows(specs[0], spec, "compare_loo")
        if spec.family.discrete != specs[0].family.discrete:
            raise BayesregError(
                f"The {specs[0].family.name} and {spec.family.name} families cannot be compared by LOO: "
                "one gives probabilities and the other densities."
            )
        if each.method.partition(" by ")[2] != scores[0].method.partition(" by ")[2]:
            raise BayesregError(
                f"{scores[0].method} and {each.method} hold out different things, so they do not compare."
            )
    if all(np.array_equal(spec.y, specs[0].y) for spec in specs):
        return np.array([each.elpd for each in scores])
    transforms = [outcome_transform(spec.design.outcome) for spec in specs]
    originals = [
        transform.inverse(spec.y) if transform else spec.y for spec, transform in zip(specs, transforms, strict=True)
    ]
    jacobians = [
        transform.log_slope(spec.y) if transform else 0.0 for spec, transform in zip(specs, transforms, strict=True)
    ]
    pointwise = np.array([each.elpd + jacobian for each, jacobian in zip(scores, jacobians, strict=True)])
    same = all(np.allclose(y, originals[0], rtol=1e-9, atol=1e-9 * np.abs(y).mean()) for y in originals)
    if not same or specs[0].family.discrete or not np.isfinite(pointwise).all():
        outcomes = " and ".join(dict.fromkeys(spec.design.outcome.text for spec in specs))
        raise BayesregError(
            f"compare_loo needs one outcome, or its log or (if never zero) its square root; {outcomes} "
            "differ otherwise."
        )
    return pointwise


def stacking_weights(pointwise: Array) -> Array:
    """The mixture of the models that predicts the held-out rows best (Yao et al., 2018)."""
    from scipy.optimize import minimize

    densities = special.softmax(pointwise, axis=0)

    def loss(weights: Array) -> tuple[float, Array]:
        mixed = np.maximum(weights @ densities, 1e-12)
        # Adding the weights' sum makes it 1 at the optimum, with no constraint needed.
        return float(weights.sum() - np.log(mixed).mean()), 1 - (densities / mixed).mean(axis=1)

    start = np.full(len(pointwise), 1 / len(pointwise))
    best = minimize(loss, start, jac=True, bounds=[(0, 1)] * len(start), options={"ftol": 1e-15, "gtol": 1e-10})
    return best.x / best.x.sum()
