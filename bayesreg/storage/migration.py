"""Bring what an earlier release saved up to today's format, with the meaning that it had then."""

from dataclasses import asdict
from typing import Any

from bayesreg.design.rules import Rules

# What the formula's functions learnt needs no rule. mean(x, 0.25) and contr.treatment(4) meant something else in
# format 1, but the value and the baseline that they gave are in the file.
_FORMAT_1 = Rules(
    logicals_are_factors=False,
    double_bar_splits_columns=False,
    exact_numbers=False,
    strict=False,
    as_r=False,
    drops_by_term=False,
)


def migrate(content: dict[str, Any], saved_format: int) -> dict[str, Any]:
    return _from_format_1(content) if saved_format == 1 else content


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    if content["kind"] == "comparison":
        return content | {"results": [[name, _from_format_1(each)] for name, each in content["results"]]}
    return content | {"model": content["model"] | {"rules": asdict(_FORMAT_1), "weightless": 0}}
