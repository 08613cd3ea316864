"""Choose what goes on the page that ``report()`` writes. Whatever is merged or left out, the page says so."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.analysis.formulas_read import FormulasRead
from bayesreg.analysis.group_effects import intraclass_correlation
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.requirements import REPLICATES, explain_absence
from bayesreg.analysis.survival import has_one_shape, hazard_ratios, is_time_to_event, is_weibull
from bayesreg.errors import BayesregError, listing
from bayesreg.files import PathLike
from bayesreg.progress import stage
from bayesreg.report.audit import audit, priors_in_force
from bayesreg.report.document import Block, Document, Heading, Note, Picture, TableBlock
from bayesreg.report.page import write_page
from bayesreg.report.reportable import Reportable
from bayesreg.report.side_by_side import side_by_side
from bayesreg.spec import Spec

if TYPE_CHECKING:
    from bayesreg.plots.menu import Plots

_MOST_PREDICTORS = 4


def write_report(path: PathLike, results: Mapping[str, Reportable]) -> Path:
    with stage("Writing the report"):
        of_formulas = {name: result for name, result in results.items() if result._spec.has_formula}
        fits = _fits(of_formulas)
        drawn_as = _drawn_as(fits)
        sections = {
            "Model": _models(results),
            "Priors": _priors(of_formulas),
            "Estimates": _estimates(results),
            "Fit": _curves({name: results[name] for name in fits} or of_formulas, drawn_as),
            "Diagnostics": _diagnostics(results),
            "Checks": _checks(fits, drawn_as) + _recorded_checks(results),
        }
        title = " and ".join(dict.fromkeys(result._spec.title for result in results.values()))
        return write_page(path, title, sections, f"Made with bayesreg {metadata.version('bayesreg')}.")


def _fits(results: Mapping[str, Reportable]) -> dict[str, Reportable]:
    """Every result that was fitted to the outcome. A bootstrap's residuals are those of the fit that it resampled."""
    return {name: fit for name, result in results.items() if (fit := result._fit_with_residuals()) is not None}


def _drawn_as(fits: Mapping[str, Reportable]) -> dict[str, str]:
    """Each fit that needs no plots of its own, with the one whose plots stand for it. Every posterior has its own."""
    drawn = [name for name, fit in fits.items() if fit._inference.method == "posterior"]
    stand_ins = {}
    for name in [name for name in fits if name not in drawn]:
        if twins := [other for other in drawn if _same_model(fits[name]._spec, fits[other]._spec)]:
            stand_ins[name] = twins[0]
        else:
            drawn.append(name)
    return stand_ins


def _same_model(first: Spec, second: Spec) -> bool:
    """Whether the formula, the family and the rows are all the same."""
    if first is second:
        return True
    if not all(spec.in_memory and spec.has_formula for spec in (first, second)) or audit(first) != audit(second):
        return False

    def arrays(spec: Spec) -> list[Any]:
        fixed = [part for rows in spec.encoded.predictors for part in (rows.matrix, rows.offset)]
        groups = [part for rows in spec.encoded.groups if rows for part in (rows.levels, rows.values)]
        return [*vars(spec.response).values(), *fixed, *groups]

    return all(map(np.array_equal, arrays(first), arrays(second)))


def _named(blocks: Sequence[Block], *names: str) -> list[Block]:
    """Blocks that begin with a heading, which now says whose they are."""
    heading, *rest = blocks
    assert isinstance(heading, Heading)
    return [replace(heading, words=f"{heading.words} ({', '.join(names)})"), *rest]


def _plots(shown: Inference | Mapping[str, Inference]) -> "Plots":
    from bayesreg.plots.menu import Plots  # Matplotlib is slow to import.

    return Plots(shown)


def _picture(draw: Callable[[], Any], caption: str) -> Block:
    """A plot that this model cannot have should not cost the rest of the page."""
    try:
        return Picture(draw(), caption)
    except BayesregError as error:
        return Note(f"Not drawn: {caption} {error}")


def _shared_plots(name: str, other: str) -> Note:
    return Note(f"{name} has the same model and rows as {other}, and only {other} is plotted.")


def _models(results: Mapping[str, Reportable]) -> list[Block]:
    names_by_first: dict[str, list[str]] = {}
    for name, result in results.items():
        first = next((other for other in names_by_first if _same_model(results[other]._spec, result._spec)), name)
        names_by_first.setdefault(first, []).append(name)
    return [block for first, names in names_by_first.items() for block in _named(audit(results[first]._spec), *names)]


def _priors(results: Mapping[str, Reportable]) -> list[Block]:
    names_by_priors: dict[str, list[str]] = {}
    for name, result in results.items():
        if result._inference.is_bayesian:
            names_by_priors.setdefault(repr(Document(priors_in_force(result._spec))), []).append(name)
    blocks: list[Block] = []
    for names in names_by_priors.values():
        blocks += _named([Heading("Priors"), *priors_in_force(results[names[0]]._spec)], *names)
    for name, prior in results.items():
        if prior._inference.method != "prior":
            continue
        if prior._inference.quantity("mean", False).formulas.predictor_columns:
            blocks.append(_picture(_plots(prior._inference).lines, f"What the priors expect ({name})."))
        for parameter in _columns_by_parameter(prior._spec):
            lines = partial(_plots(prior._inference).lines, parameter=parameter)
            blocks.append(_picture(lines, f"What the priors expect of {parameter} ({name})."))
    return blocks


def _estimates(results: Mapping[str, Reportable]) -> list[Block]:
    blocks = side_by_side(results) if len(results) > 1 else []
    inferences = {name: result._inference for name, result in results.items()}
    fitted = {name: each for name, each in inferences.items() if each.method != "prior"} or inferences
    caption = "Each parameter's uncertainty."
    if priors := [name for name in results if name not in fitted]:
        caption += f" Priors ({', '.join(priors)}) are left out, since a wide one would squeeze the rest into a sliver."
    blocks.append(_picture(_plots(fitted).halfeye, caption))
    for name, inference in inferences.items():
        blocks += _named(results[name]._blocks(), name)
        if not inference.spec.has_formula:
            continue
        if inference.method != "prior":
            blocks += _hazard_ratios(inference, name)
        if inference.method == "posterior":
            blocks.append(_picture(_plots(inference).update, f"From prior to posterior ({name})."))
        elif inference.method != "theory":
            continue
        if inference.spec.mean.groups:
            blocks += _intraclass_correlation(inference, name)
        if inference.spec.groups:
            blocks.append(_picture(_plots(inference).caterpillar, f"The groups' effects ({name})."))
    return blocks


def _hazard_ratios(inference: Inference, name: str) -> list[Block]:
    spec = inference.spec
    if not (is_weibull(spec) and has_one_shape(spec)) or spec.mean.coefficients.layout.constant.all():
        return []
    table = hazard_ratios(inference.uncertainty, inference.summary(0.95))
    return _named([Heading("Hazard ratios"), TableBlock(table), Note("Above 1, events come sooner.")], name)


def _intraclass_correlation(inference: Inference, name: str) -> list[Block]:
    try:
        correlations = intraclass_correlation(inference.uncertainty, inference.summary(0.95))
    except BayesregError as error:
        return [Note(f"No intraclass correlation ({name}). {error}")]
    blocks = _named([Heading("Intraclass correlation"), TableBlock(correlations)], name)
    if correlations.columns.name:
        blocks.append(Note(f"These shares are {correlations.columns.name}, which count as noise."))
    return blocks


def _curves(results: Mapping[str, Reportable], drawn_as: Mapping[str, str]) -> list[Block]:
    blocks: list[Block] = []
    for name, result in results.items():
        predictors = result._spec.design.predictor_columns
        if name in drawn_as:
            if predictors or is_time_to_event(result._spec) or result._spec.design.additions.errors is not None:
                blocks.append(_shared_plots(name, drawn_as[name]))
            continue
        blocks += _pictures_of_outcome(result._inference, name)
        blocks += _curves_along(result._inference, name, predictors, None)
        for parameter, columns in _columns_by_parameter(result._spec).items():
            blocks += _curves_along(result._inference, name, columns, parameter)
    return blocks


def _pictures_of_outcome(inference: Inference, name: str) -> list[Block]:
    """Those that only some kinds of outcome have."""
    from bayesreg.plots.survival import columns_to_split_by  # Matplotlib is slow to import.

    spec, plots, blocks = inference.spec, _plots(inference), []
    if spec.design.additions.errors is not None:
        blocks.append(_picture(plots.forest, f"The studies, and what they say together ({name})."))
    if is_time_to_event(spec):
        blocks.append(_picture(plots.survival, f"Survival ({name})."))
        for by in columns_to_split_by(spec)[:_MOST_PREDICTORS]:
            blocks.append(_picture(partial(plots.survival, by), f"Survival by {by} ({name})."))
    return blocks


def _columns_by_parameter(spec: Spec) -> dict[str, list[str]]:
    """For each parameter beside the mean, the columns that it varies with, if there are any."""
    parameters = [predictor.parameter for predictor in spec.predictors[1:] if predictor.category is None]
    return {name: columns for name in parameters if (columns := FormulasRead(spec.design, (name,)).predictor_columns)}


def _curves_along(inference: Inference, name: str, columns: Sequence[str], parameter: str | None) -> list[Block]:
    subject, call = ("The fit", "plot.fit(x)") if parameter is None else (parameter, f"plot.fit(x, {parameter=})")
    blocks = [
        _picture(partial(_plots(inference).fit, x, parameter=parameter), f"{subject} along {x} ({name}).")
        for x in columns[:_MOST_PREDICTORS]
    ]
    if rest := columns[_MOST_PREDICTORS:]:
        shown = f"{subject} ({name}) is drawn along {_MOST_PREDICTORS} of {len(columns):,} predictors."
        blocks.append(Note(f"{shown} {call} draws it along {listing(rest)}."))
    return blocks


def _diagnostics(results: Mapping[str, Reportable]) -> list[Block]:
    blocks: list[Block] = []
    for name, result in results.items():
        if diagnosis := result._diagnosis_blocks():
            blocks += [*_named(diagnosis, name), _picture(_plots(result._inference).trace, f"The chains ({name}).")]
    return blocks


def _recorded_checks(results: Mapping[str, Reportable]) -> list[Block]:
    blocks: list[Block] = []
    for name, result in results.items():
        if result._spec.has_formula:
            continue
        if reason := explain_absence("predictive check", [REPLICATES], result._inference):
            blocks.append(Note(f"Not checked ({name}). {reason}"))
        else:
            blocks.append(_picture(_plots(result._inference).ppc, f"The data beside simulated data ({name})."))
    return blocks


def _checks(fits: Mapping[str, Reportable], drawn_as: Mapping[str, str]) -> list[Block]:
    blocks: list[Block] = []
    for name, fit in fits.items():
        if not fit._spec.in_memory:
            reason = Note("Not checked: a model of a Dask DataFrame keeps only a summary of its rows.", warning=True)
            blocks += _named([Heading("Residual checks"), reason], name)
            continue
        try:
            blocks += _named(fit.check_residuals()._blocks(), name)
        except BayesregError as error:
            blocks += _named([Heading("Residual checks"), Note(f"Not checked: {error}", warning=True)], name)
        plots = _plots(fit._inference)
        if name in drawn_as:
            blocks.append(_shared_plots(name, drawn_as[name]))
        else:
            blocks.append(_picture(plots.ppc, f"The data beside simulated data ({name})."))
            blocks.append(_picture(plots.quantile_residuals, f"Quantile residuals ({name})."))
    return blocks
