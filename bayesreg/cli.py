"""The ``bayesreg`` command."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

from bayesreg import demo
from bayesreg.arguments import check_number, choose_seed
from bayesreg.design.additions import split_left_side
from bayesreg.design.columns import label
from bayesreg.design.syntax import Node, parse_several
from bayesreg.errors import BayesregError, BayesregWarning, ConvergenceWarning, DataError, FitError, listing, warn
from bayesreg.families import FAMILIES, make_family
from bayesreg.files import as_path, output_target
from bayesreg.mixed.gaussian import has_normal_errors
from bayesreg.model import Model
from bayesreg.priors.robust import check_weight
from bayesreg.reading.files import read_data
from bayesreg.results.comparison import Comparison, compare
from bayesreg.results.priors import Priors
from bayesreg.results.result import Result
from bayesreg.workbench import from_arviz

_MOST_GROUPED_ROWS = 2_000


class _CommandParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayesreg: error: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _CommandParser(
        prog="bayesreg", description="Theory, bootstrap, prior and posterior answers from one formula."
    )
    parser.add_argument("--version", action="version", version=f"bayesreg {metadata.version('bayesreg')}")
    commands = parser.add_subparsers(dest="command", required=True)
    show = commands.add_parser("demo", help="analyse bundled data, and write a page of plots")
    show.add_argument("-o", "--output", default="bayesreg-demo.html", help="the page to write (default: %(default)s)")
    report = commands.add_parser("report", help="analyse a file, and write one HTML page")
    report.add_argument("data", metavar="DATA", help="a CSV, TSV, Excel, Parquet, .rds or .rda file")
    report.add_argument(
        "formula",
        metavar="FORMULA",
        help="in quotes, such as 'y ~ x + factor(g)', 'y ~ x; sigma ~ z' or 'Surv(time, event) ~ x'",
    )
    report.add_argument("--family", default="gaussian", help=f"one of {', '.join(FAMILIES)} (default: %(default)s)")
    report.add_argument("--link", help="such as probit or log (default: the family's usual one)")
    report.add_argument(
        "--order",
        nargs="+",
        metavar="LABEL",
        help="the outcome's categories: lowest to highest for the ordinal family, baseline first for the categorical",
    )
    report.add_argument(
        "--weights",
        metavar="COLUMN",
        help="a column of precision weights; for frequencies write 'y | weights(COLUMN) ~ x'",
    )
    report.add_argument(
        "--priors", metavar="FILE", help="a TOML prior file; with --earlier, it overrides the terms it names"
    )
    report.add_argument("--earlier", metavar="DATA", help="earlier data, whose posterior becomes the priors")
    report.add_argument(
        "--widen", type=float, default=1.0, metavar="K", help="multiply the priors' standard deviations by K"
    )
    report.add_argument(
        "--robust", type=float, default=0.0, metavar="W", help="give the priors a vague part of weight W, such as 0.2"
    )
    report.add_argument("--seed", type=int, help="for the same numbers again")
    report.add_argument("--encoding", help="of a text file that is not UTF-8, such as cp1252 or utf-16")
    report.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if the file leaves it in doubt"
    )
    report.add_argument("--table", metavar="NAME", help="the sheet or R data frame, if the file has several")
    report.add_argument("-o", "--output", help="the page to write (default: DATA's name with -report.html, here)")
    diagnose = commands.add_parser("diagnose", help="say whether any sampler's draws converged, and if not why")
    diagnose.add_argument("data", metavar="FILE", help="a NetCDF file of ArviZ's groups, as to_netcdf() writes")
    diagnose.add_argument("--variables", nargs="+", metavar="NAME", help="the variables to look at (default: all)")
    diagnose.add_argument("--outcome", metavar="NAME", help="the observed variable for the page, if there are several")
    diagnose.add_argument("-o", "--output", help="also write a page of estimates, diagnostics and plots")
    return parser


def _read(path: str, options: argparse.Namespace) -> pd.DataFrame:
    """The file, with a header that differs from the formula only in letter case spelt as in the formula."""
    frame = read_data(path, encoding=options.encoding, decimal=options.decimal, table=options.table)
    first, *later = parse_several(options.formula)
    # The left side of a later formula names a parameter, and not a column.
    parts = [first, *(right for formula in later for right in formula.children[1:])]
    wanted = {node.value for part in parts for node in part.walk() if node.kind == "name"}
    for name in sorted(wanted - set(frame.columns)):
        alike = [
            column for column in frame.columns if str(column).casefold() == name.casefold() and column not in wanted
        ]
        if len(alike) == 1:
            frame = frame.rename(columns={alike[0]: name})
    return _with_order(frame, first, options)


def _with_order(frame: pd.DataFrame, formula: Node, options: argparse.Namespace) -> pd.DataFrame:
    """A text file cannot say in what order its labels stand, so ``--order`` does."""
    family, order = make_family(options.family, None), options.order
    if not family.has_categories:
        if order:
            raise BayesregError(f"--order is for the ordinal and categorical families, not {family.name}.")
        return frame
    outcome = split_left_side(formula.children[0])[0] if formula.children else formula
    if outcome.kind != "name" or outcome.value not in frame.columns:
        if order:
            raise BayesregError(f"--order needs the outcome to be a column of the data, and {outcome.text} is not.")
        return frame
    column = frame[outcome.value]
    labels = column.astype(object).map(label, na_action="ignore")
    present = sorted(labels.dropna().unique())
    if not order:
        has_order = pd.api.types.is_numeric_dtype(column) or getattr(column.dtype, "ordered", False)
        if family.thresholds_replace_intercept and not has_order:
            raise BayesregError(
                f"The ordinal family needs to know the order of {outcome.text}, which is {listing(present)}. Give "
                "them from lowest to highest, as in --order low medium high."
            )
        return frame
    if len(set(order)) < len(order) or not set(present) <= set(order):
        raise BayesregError(
            f"--order must name each category of {outcome.text} once, with spaces between. They are "
            f"{listing(present, 20)}; got {listing(order, 20)}."
        )
    return frame.assign(**{outcome.value: pd.Categorical(labels, order, ordered=True)})


def _analyse(options: argparse.Namespace) -> Comparison:
    seed, factor = choose_seed(options.seed), check_number("--widen", options.widen, positive=True)
    weight = check_weight(options.robust)
    if (factor != 1 or weight) and not (options.earlier or options.priors):
        option = "--robust" if weight else "--widen"
        raise BayesregError(f"{option} applies to the priors from --earlier or --priors; give one of them.")
    settings = {"family": options.family, "link": options.link, "weights": options.weights}
    data, priors = _read(options.data, options), Priors(options.priors)
    if options.earlier:
        priors = (
            Model(options.formula, _read(options.earlier, options), **settings).sample(seed=seed).to_priors(factor)
            | priors
        )
    elif factor != 1:
        priors = priors.widen(factor)
    model = Model(options.formula, data, priors=priors.robust(weight) if weight else priors, **settings)
    if not model._spec.design.has_outcome:
        warn(f"{model._spec.describe_absent_outcome()} The page shows the priors alone.", BayesregWarning)
        return compare(prior=model.sample_prior(seed=seed))
    results: dict[str, Result] = {}
    try:
        if model._spec.groups and has_normal_errors(model._spec):
            results["reml"] = model.reml()
        else:
            results["ols" if model._spec.least_squares else "glm"] = model.glm()
        if not model._spec.groups or len(model._spec) <= _MOST_GROUPED_ROWS:
            results["bootstrap"] = model.bootstrap(2000, seed=seed)
        else:
            warn(
                f"The bootstrap is left out: with group terms it is slow past {_MOST_GROUPED_ROWS:,} rows.",
                BayesregWarning,
            )
    except (FitError, DataError) as error:
        warn(f"The {'bootstrap' if results else 'classical fit'} is left out. {error}", BayesregWarning)
    if model.priors.tidy()["lower"].notna().all():
        results["prior"] = model.sample_prior(seed=seed)
    return compare(**results, posterior=model.sample(seed=seed))


def _diagnose(options: argparse.Namespace) -> str:
    output = None if options.output is None else _output(options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The diagnosis says it in full.
        result = from_arviz(options.data, variables=options.variables, outcome=options.outcome)
    text = str(result.diagnose())
    return text if output is None else f"{text}\n\nWrote {result.report(output)}"


def _compare(options: argparse.Namespace) -> str:
    output = _output(options)
    comparison = demo.run_demo() if options.command == "demo" else _analyse(options)
    text = f"{comparison}\n\nWrote {comparison.report(output)}"
    return f"{demo.STORY}\n\n{text}" if options.command == "demo" else text


def _output(options: argparse.Namespace) -> str:
    """Where the page goes. A path that cannot take it is refused now, and not after the analysis."""
    output = f"{Path(options.data).stem}-report.html" if options.output is None else options.output
    target = output_target(output)
    for name in ("data", "earlier", "priors"):
        if (given := getattr(options, name, None)) is not None:
            source = as_path(given)
            if os.path.exists(source) and target.exists() and target.samefile(source):
                raise BayesregError(f"The output {output} is one of the input files; choose another name.")
    return output


def _one_line(message: object) -> str:
    """A formula's error has the formula and an underline below it; in one line its words must do."""
    return "".join(char if char.isprintable() else " " for char in str(message).partition("\n")[0])


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"bayesreg: warning: {_one_line(message)}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", BayesregWarning)
            warnings.showwarning = _show_warning
            text = _diagnose(options) if options.command == "diagnose" else _compare(options)
    except BayesregError as error:
        print(f"bayesreg: error: {_one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("bayesreg: interrupted", file=sys.stderr)
        return 130
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, errors="replace").decode(encoding))
    return 0
