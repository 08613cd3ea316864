"""Choose what goes on the page that ``report()`` writes."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from bayesreg.errors import BayesregError
from bayesreg.files import PathLike
from bayesreg.progress import stage
from bayesreg.report.document import Block, Heading, Note, Picture, Table
from bayesreg.report.page import write_page
from bayesreg.results.audit import audit, priors_in_force
from bayesreg.results.bayesian import Bayesian, Grouped, MarkovChains, PosteriorDraws, PriorDraws
from bayesreg.results.checking import Fitted
from bayesreg.results.comparison import Comparison
from bayesreg.results.result import Result

_MOST_PREDICTORS = 4


def write_report(path: PathLike, results: Mapping[str, Result]) -> Path:
    with stage("Writing the report"):
        sections = {
            "Model": _once([audit(result._spec) for result in results.values()]),
            "Priors": _priors(results),
            "Estimates": _estimates(results),
            "Fit": _fit(results),
            "Diagnostics": _diagnostics(results),
            "Checks": _checks(results),
        }
        title = " and ".join(dict.fromkeys(result.formula for result in results.values()))
        return write_page(path, title, sections, f"Made with bayesreg {metadata.version('bayesreg')}.")


def _once(groups: list[list[Block]]) -> list[Block]:
    """Results of one model describe it alike, and once is enough."""
    distinct = {"".join(block.text() for block in group): group for group in groups}
    return [block for group in distinct.values() for block in group]


def _picture(draw: Callable[[], Any], caption: str) -> Block:
    """A plot that this model cannot have should not cost the rest of the page."""
    try:
        return Picture(draw(), caption)
    except BayesregError as error:
        return Note(f"Not drawn: {caption} {error}")


def _predictors(result: Result) -> tuple[str, ...]:
    return result._spec.design.predictor_columns[:_MOST_PREDICTORS]


def _priors(results: Mapping[str, Result]) -> list[Block]:
    blocks = _once([priors_in_force(result._spec) for result in results.values() if isinstance(result, Bayesian)])
    for name, prior in results.items():
        if isinstance(prior, PriorDraws):
            blocks += [_picture(prior.plot.lines, f"What the priors expect ({name}).")] if _predictors(prior) else []
    return blocks


def _estimates(results: Mapping[str, Result]) -> list[Block]:
    together = Comparison(results)
    blocks = together._blocks()[:3] * (len(results) > 1)
    # A wide prior would squeeze the others into a sliver; it is drawn beside the posterior below.
    fitted = {name: result for name, result in results.items() if not isinstance(result, PriorDraws)} or results
    blocks.append(_picture(Comparison(fitted).plot.halfeye, "Each parameter's uncertainty."))
    for name, result in results.items():
        blocks += result._blocks()
        plots: Any = result.plot
        if isinstance(result, PosteriorDraws):
            blocks.append(_picture(plots.update, f"From prior to posterior ({name})."))
        if isinstance(result, Grouped):
            blocks += [Heading("Intraclass correlation"), Table(result.icc())]
            blocks.append(_picture(plots.caterpillar, f"The groups' effects ({name})."))
    return blocks


def _main(results: Mapping[str, Result]) -> dict[str, Fitted]:
    """The result to check for each model: its posterior if there is one."""
    fitted = [(name, result) for name, result in results.items() if isinstance(result, Fitted)]
    fitted.sort(key=lambda named: isinstance(named[1], PosteriorDraws))
    return dict({(result.formula, result._spec.family.key): (name, result) for name, result in fitted}.values())


def _fit(results: Mapping[str, Result]) -> list[Block]:
    return [
        _picture(partial(result.plot.fit, x), f"The fit along {x} ({name}).")
        for name, result in (_main(results) or results).items()
        for x in _predictors(result)
    ]


def _diagnostics(results: Mapping[str, Result]) -> list[Block]:
    blocks: list[Block] = []
    for name, result in results.items():
        if isinstance(result, MarkovChains):
            blocks += [*result.diagnose()._blocks(), _picture(result.plot.trace, f"The chains ({name}).")]  # type: ignore[attr-defined]
    return blocks


def _checks(results: Mapping[str, Result]) -> list[Block]:
    blocks: list[Block] = []
    for name, result in _main(results).items():
        if not result._spec.in_memory:
            continue
        plots: Any = result.plot
        blocks += [Heading(f"Residual checks ({name})"), *result.check_residuals()._blocks()[1:]]
        blocks += [
            _picture(plots.ppc, "The data beside simulated data."),
            _picture(plots.quantile_residuals, "Quantile residuals."),
        ]
    return blocks
