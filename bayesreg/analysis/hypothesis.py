"""Linear hypotheses about the parameters, such as ``"Area = Adjacent"`` or ``"2 * x - z > 1"``."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.analysis.heavy_tails import with_median_where_unstable
from bayesreg.analysis.sample import Sample
from bayesreg.analysis.spread import COLUMNS, Summary, t_spread
from bayesreg.analysis.summaries import function_spread
from bayesreg.arguments import Array
from bayesreg.classical.estimates import Estimates, Reference
from bayesreg.classical.quality import WaldTest, wald_test
from bayesreg.design.syntax import MAX_LENGTH, Node, parse
from bayesreg.errors import BayesregError, FitError, FormulaError, suggestion
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.parameters import squashed
from bayesreg.spec import Spec

_ALTERNATIVE = {"=": "two-sided", "<": "less", ">": "greater"}
_PIECE = re.compile(r"(?P<number>(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)|(?P<relation>[<>=]=?)|[-+*/(),;]")


@dataclass(frozen=True)
class Restrictions:
    """Each row of ``weights`` times the parameters, plus its constant, is the left side less the right."""

    texts: list[str]
    weights: Array
    constants: Array
    relation: str

    def gaps(self, values: Array) -> Array:
        return values[..., : self.weights.shape[1]] @ self.weights.T + self.constants

    def gradients(self, fit: Estimates) -> Array:
        return self.weights[:, : fit.spec.coefficient_count] @ fit.gradients


def read_restrictions(spec: Spec, statements: object) -> Restrictions:
    """One statement or several; a bare name or a whole term is set equal to zero."""
    texts = [statements] if isinstance(statements, str) else statements
    if (
        not isinstance(texts, list | tuple)
        or not texts
        or not all(isinstance(t, str) and len(t) < MAX_LENGTH for t in texts)
    ):
        raise BayesregError(f"A hypothesis is text such as 'x = 0', or a list of such; got {statements!r:.80}.")
    rows, relations = [], set()
    for text in texts:
        rewritten, terms = _with_placeholders(spec, text)
        for statement in re.split("[,;]", rewritten):
            pieces = re.split("([<>=])", statement)
            try:
                sides = [_linear(parse(side), terms, len(spec.parameters)) for side in pieces[::2]]
                rows += [a - b for a, b in zip(sides, sides[1:] or [np.zeros(1)], strict=False)]
            except (FormulaError, ValueError):
                raise BayesregError(
                    f"Cannot read the hypothesis {text!r}. It must be linear in the terms, as in 'a = b' or "
                    "'2*a - b > 1'."
                ) from None
            relations |= set(pieces[1::2] or "=")
    table = np.vstack(rows)
    if len(table) > 1 and relations != {"="}:
        raise BayesregError("Test inequalities one at a time; only equalities can be tested together.")
    scale = np.maximum(np.abs(table[:, :-1]).max(axis=0), 1e-300)
    if not np.isfinite(table).all() or np.linalg.matrix_rank(table[:, :-1] / scale) < len(table):
        raise BayesregError(f"In {' and '.join(map(repr, texts))}, a restriction names no term or repeats the others.")
    labels = [_spelt(spec, row, relations) for row in table] if len(table) > len(texts) else list(texts)
    return Restrictions(labels, table[:, :-1], table[:, -1], relations.pop())


def _spelt(spec: Spec, row: Array, relations: set[str]) -> str:
    pieces = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} * '}{name}"
        for weight, name in zip(row, spec.labels, strict=False)
        if weight
    ]
    return f"{' '.join(pieces).removeprefix('+ ')} {min(relations)} {0 - row[-1]:g}"


def _with_placeholders(spec: Spec, text: str) -> tuple[str, list[list[int]]]:
    """Terms' names hold brackets and operators of their own, so swap them out, longest first, before parsing."""
    spellings = {
        squashed(s) for p in spec.parameters for s in (*p.spellings(), *p.term_spellings(), *p.shared_spellings())
    }
    ordered = sorted(spellings, key=len, reverse=True)
    quoted = [name for name in spec.labels if name.startswith("`") and name in text]
    for number, column in enumerate(quoted):  # A column that shares a parameter's name.
        text = text.replace(column, f"\0{number}\0")
    rest, written, terms = squashed(text), "", []
    while rest:
        name = next((s for s in ordered if rest.startswith(s) and not re.match(r"[\w.\[]", rest[len(s) :])), None)
        if escaped := re.match("\0(\\d+)\0", rest):
            terms.append(spec.names.select(quoted[int(escaped[1])]))
            written, rest = f"{written} p{len(terms) - 1} ", rest[escaped.end() :]
        elif name:
            terms.append(spec.names.select(name))
            written, rest = f"{written} p{len(terms) - 1} ", rest[len(name) :]
        elif piece := _PIECE.match(rest):
            written, rest = written + (piece[0][0] if piece["relation"] else piece[0]), rest[piece.end() :]
        else:
            unknown = re.split("[<>=,;]", rest)[0]
            raise BayesregError(f"The model has no term {unknown!r}. {suggestion(unknown, spec.names.known())}")
    return written, terms


def _linear(node: Node, terms: list[list[int]], count: int) -> Array:
    """Weights followed by a constant; a row for each column of a whole term."""
    if node.kind == "number":
        return np.append(np.zeros(count), float(node.value))[None]
    if node.kind == "name":
        return (np.array(terms[int(node.value[1:])])[:, None] == np.arange(count + 1)) * 1.0
    parts = [_linear(child, terms, count) for child in node.children]
    if node.kind in ("sum", "prefix", "brackets"):
        return sum(
            (-part if sign == "-" else part for sign, part in zip(node.value or "+", parts, strict=True)), np.zeros(1)
        )
    if node.kind == "infix":
        left, right = parts
        if node.value == "*" and not left[:, :-1].any():
            return right * left[0, -1]
        if not right[:, :-1].any() and (node.value == "*" or right[0, -1]):
            return left * (right[0, -1] if node.value == "*" else 1 / right[0, -1])
    raise ValueError


def classical_test(fit: Estimates, restrictions: Restrictions, level: float) -> pd.Series:
    """F (or chi-squared) for equalities, and t (or z) for an inequality, which is taken as the alternative."""
    used = np.flatnonzero(restrictions.weights.any(axis=0))
    scalars = [fit.spec.parameters[index] for index in used if index >= fit.spec.coefficient_count]
    if others := [scalar.name for scalar in scalars if scalar.role != THRESHOLD]:
        raise BayesregError(f"Theory tests are of coefficients; for {others[-1]} see its interval in tidy().")
    if set(used) & set(fit.unbounded):
        raise FitError(f"This hypothesis cannot be tested by Wald's method. {fit.trouble}")
    gaps, gradients = restrictions.gaps(fit.values), restrictions.gradients(fit)
    root = restrictions.weights @ fit.reported_root
    wald = _test_with_thresholds(fit, gaps, gradients, root) if scalars else wald_test(fit, gaps, gradients)
    finite = wald.df_residual < np.inf
    entries: dict[str, object] = {}
    test, statistic, p_value = "F" if finite else "chi-squared", wald.statistic, wald.p_value
    if wald.df == 1:
        reference = Reference(wald.df_residual) if scalars else fit.reference(gradients)
        spread = t_spread(gaps, np.linalg.norm(root, axis=1), reference)
        signed = spread.estimate / spread.std_error
        entries = dict(zip(COLUMNS, spread.numbers(Summary(level))[0].tolist(), strict=True))
        entries["t" if finite else "z"] = signed.item()
        if restrictions.relation != "=":
            test, statistic = "t" if finite else "z", signed.item()
            p_value = reference.p_value(signed, _ALTERNATIVE[restrictions.relation]).item()
    entries |= {"test": test, "statistic": statistic, "df": wald.df}
    if finite:
        entries["df_residual"] = wald.df_residual
    return pd.Series(entries | {"p_value": p_value}, name=", ".join(restrictions.texts), dtype=object)


def _test_with_thresholds(fit: Estimates, gaps: Array, gradients: Array, root: Array) -> WaldTest:
    """Wald's, against the distribution that the thresholds' own intervals use. ``root`` is that of the ``gaps``."""
    if fit.is_decided(gradients).any():
        raise FitError(f"This hypothesis cannot be tested. {fit.describe_decided()}")
    count, sizes = len(gaps), np.maximum(np.linalg.norm(root, axis=1), 1e-300)
    if np.linalg.matrix_rank(root / sizes[:, None]) < count:
        raise FitError("This hypothesis cannot be tested: a category has no rows, or there are too few clusters.")
    statistic = float(np.sum(np.linalg.lstsq(root / sizes[:, None], gaps / sizes)[0] ** 2))
    df = np.inf if fit.sandwich is None else float(np.min(fit.sandwich.scalars_df))
    if df == np.inf:
        return WaldTest(statistic, count, df, float(special.chdtrc(count, statistic)))
    return WaldTest(statistic / count, count, df, float(special.fdtrc(count, df, statistic / count)))


def summarize_restrictions(sample: Sample, restrictions: Restrictions, summary: Summary) -> pd.Series | pd.DataFrame:
    """The interval of each left side less its right; for an inequality, also the share of draws where it holds."""
    if sample.widening is not None:
        fit = sample.widening.fit
        if fit.is_decided(gradients := restrictions.gradients(fit)).any():
            raise FitError(f"This hypothesis cannot be tested. {fit.describe_decided()}")
        if not gradients.any():  # The draws of the family's own parameters are already as wide as they should be.
            sample = replace(sample, values=np.nan_to_num(sample.values), widening=None)
    moments = None
    if sample.moments is not None:  # A sum has only the moments that all of its terms have.
        moments = np.where(restrictions.weights != 0, sample.moments, np.inf).min(axis=1)
    spread = function_spread(replace(sample, moments=None), restrictions.gaps, moments)
    spread = with_median_where_unstable(spread, sample, summary.point, unbounded=False)
    table = spread.table(summary, pd.Index(restrictions.texts, name="hypothesis"))
    if restrictions.relation != "=":
        gaps = np.asarray(spread.draws)
        table["probability"] = (gaps > 0 if restrictions.relation == ">" else gaps < 0).mean()
    return table.iloc[0] if len(table) == 1 else table
