"""Words and tables for a model that has no formula, and may have thousands of parameters."""

from collections.abc import Callable, Sequence

import pandas as pd

from bayesreg.bayes.chains import Chains
from bayesreg.report.document import Block, Facts, Heading, Note, TableBlock
from bayesreg.spec.outside import OutsideSpec, Variable

_MOST_ROWS = 30
_ROLES = {True: "sampled", False: "derived", None: ""}


def describe_draws(spec: OutsideSpec, chains: Chains, seed: int) -> str:
    count, length, _ = chains.values.shape
    draws = f"{count} × {length:,} draws" if chains.are_markov else f"{count * length:,} independent draws"
    origin = spec.origin
    return ", ".join(filter(None, [origin.drawn_by, draws, "" if origin.imported else f"seed {seed}"]))


def describe_variables(title: str, variables: Sequence[Variable], outcome: Variable) -> list[Block]:
    rows = {each.name: (_describe_shape(each), _ROLES[each.sampled]) for each in variables}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["shape", "role"]).rename_axis("variable")
    blocks: list[Block] = [Heading(f"Model: {title}"), TableBlock(table if table["role"].any() else table[["shape"]])]
    if outcome.name:
        blocks.append(Facts({"outcome": f"{outcome.name}, {_describe_shape(outcome)}"}))
    return blocks


def _describe_shape(variable: Variable) -> str:
    sizes = zip(variable.dims, variable.shape, strict=True)
    return " × ".join(f"{size:,} ({dim})" for dim, size in sizes) or "scalar"


def leading_rows(table: pd.DataFrame, choose: Callable[[Sequence[int], int], list[int]], whole: str) -> list[Block]:
    """The rows that ``choose`` picks, given all and a limit. ``whole`` is the verb that has the rest."""
    shown = choose(range(len(table)), _MOST_ROWS)
    blocks: list[Block] = [TableBlock(table.iloc[shown])]
    if len(table) > _MOST_ROWS:
        blocks.append(Note(f"{len(shown)} of {len(table):,} rows, with the worst of each variable. {whole} has all."))
    return blocks
