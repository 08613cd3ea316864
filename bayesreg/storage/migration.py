"""Bring what an earlier release saved up to today's format, with the meaning that it had then."""

from dataclasses import asdict
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.rules import Rules
from bayesreg.parts.blocks import Block
from bayesreg.spec import Spec
from bayesreg.storage.blocks import pack_block
from bayesreg.storage.consistency import require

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


def migrate_model(model: dict[str, Any], saved_format: int) -> dict[str, Any]:
    return model | {"rules": asdict(_FORMAT_1), "weightless": 0} if saved_format == 1 else model


def migrate_result(content: dict[str, Any], spec: Spec, saved_format: int) -> dict[str, Any]:
    """Format 1 held numbers by position, so it takes the rebuilt model to name them."""
    if saved_format > 1:
        return content
    content, parameter_blocks = dict(content), _in_format_1_order(spec, with_effects=False)
    labels = [parameter.name for block in parameter_blocks for parameter in block.parameters]
    if fit := content.get("fit"):
        content["fit"] = fit | {
            "values": _named(parameter_blocks, fit["values"]),
            "root": _named(parameter_blocks, fit["root"].T),
            "unbounded": [labels[index] for index in fit["unbounded"]],
        }
    if content["kind"] == "bootstrap":
        table = content["draws"]
        content |= {"draws": _named(parameter_blocks, table[:, :-1]), "r_squared": table[:, -1]}
    if content["kind"] in ("prior", "posterior"):
        run = content["run"]
        modes = [{"share": share, "center": dict(zip(labels, center, strict=True))} for share, center in run["modes"]]
        content["run"] = run | {"modes": modes, "engine": None if run["sampler"] == "direct" else "kernel"}
        content["draws"] = _named(_in_format_1_order(spec, with_effects=True), content.pop("trace"))
        content["defaults"] = [labels[index] for index in content["defaults"]]
    return content


def _in_format_1_order(spec: Spec, *, with_effects: bool) -> list[Block]:
    """The coefficients, the family's parameters, each group term's spreads and correlations, and then the effects."""
    stages = [("coefficients",), ("scalar",), ("sds", "correlations")]
    if with_effects:
        stages.append(("effects",))
    return [block for roles in stages for block in spec.blocks if block.role in roles and block.size]


def _named(blocks: list[Block], values: Array) -> dict[str, Any]:
    ends = np.cumsum([block.size for block in blocks])
    require(values.shape[-1] == ends[-1], "its numbers do not match its model")
    parts = zip(blocks, np.split(values, ends[:-1], axis=-1), strict=True)
    return {block.name: pack_block(block, part.reshape(values.shape[:-1] + block.shape)) for block, part in parts}
