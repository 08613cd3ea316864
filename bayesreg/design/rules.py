"""The rules by which a formula is read. A saved result carries its own, so that its formula keeps its meaning."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """The defaults are today's, and only ``storage.migration`` sets others. Priors never inherit them."""

    logicals_are_factors: bool = True  # Otherwise they are the numbers 0 and 1.
    double_bar_splits_columns: bool = True  # Otherwise a term's own columns stay correlated.
    exact_numbers: bool = True  # Otherwise long integers and float32 values are taken as plain float64.
    strict: bool = True  # Otherwise look-alike labels and slips such as g == c("a", "b") are let through.
    as_r: bool = True  # Otherwise round(), %in%, ".", a:b and contr.treatment(n) have 0.1.0's meanings.
    drops_by_term: bool = True  # Otherwise a row that lacks any column is dropped, even if no term needs it there.


TODAY = Rules()
