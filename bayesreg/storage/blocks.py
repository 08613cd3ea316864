"""Values of a model as named, labelled blocks, and back. No number in a saved result has its meaning by position."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.errors import BayesregError, listing
from bayesreg.parts.blocks import Block, Blocks
from bayesreg.storage.consistency import require

_MOST_IN_MANIFEST = 40  # So few numbers are quicker to write as text than as a member of their own.


def pack_blocks(blocks: Blocks, values: Array) -> dict[str, Any]:
    """Each block that ``values`` reach. Their leading axes stay, such as chains and iterations."""
    by_name = blocks.split(values)
    return {block.name: pack_block(block, by_name[block.name]) for block in blocks if block.name in by_name}


def pack_block(block: Block, values: Array) -> dict[str, Any]:
    is_small = values.size <= _MOST_IN_MANIFEST and np.isfinite(values).all()
    return {"role": block.role, "labels": block.labels, "values": values.tolist() if is_small else values}


def unpack_blocks(blocks: Blocks, stored: Mapping[str, Any], leading_axes: int) -> Array:
    """The file must have each of the model's blocks and no other, with the same labels in any order."""
    expected = {block.name: block for block in blocks if block.size}
    _require_same("blocks", stored, expected)
    by_name = {name: _in_order(block, stored[name], leading_axes) for name, block in expected.items()}
    require(len({values.shape[:leading_axes] for values in by_name.values()}) == 1, "its blocks differ in length")
    return blocks.join(by_name)


def places_of(names: Iterable[str], labels: Sequence[str]) -> list[int]:
    """Where each of the parameters that a file names stands among the model's."""
    places = {label: place for place, label in enumerate(labels)}
    unknown = [name for name in names if name not in places]
    require(not unknown, f"its model has no {listing(unknown)}")
    return [places[name] for name in names]


def _in_order(block: Block, stored: Mapping[str, Any], leading_axes: int) -> Array:
    values, labels = np.asarray(stored["values"]), stored["labels"]
    require(
        stored["role"] == block.role and len(labels) == len(block.shape), f"its block {block.name!r} is another kind"
    )
    fits = values.shape[leading_axes:] == tuple(map(len, labels)) and values.ndim == leading_axes + len(labels)
    require(fits and values.dtype == np.float64 and values.size, f"its block {block.name!r} does not match its labels")
    for axis, (saved, wanted) in enumerate(zip(labels, block.labels, strict=True), start=leading_axes):
        if saved != wanted:
            _require_same(f"labels in {block.name!r}", saved, wanted)
            require(len(set(saved)) == len(saved) == len(wanted), f"its block {block.name!r} repeats a label")
            values = np.take(values, places_of(wanted, saved), axis=axis)
    return values


def _require_same(what: str, saved: Iterable[str], wanted: Iterable[str]) -> None:
    differences = []
    if extra := sorted(set(saved) - set(wanted)):
        differences.append(f"has {listing(extra)}")
    if lacking := sorted(set(wanted) - set(saved)):
        differences.append(f"lacks {listing(lacking)}")
    if differences:
        raise BayesregError(
            f"Its {what} are not those of its model, as this bayesreg reads it: the file {' and '.join(differences)}. "
            "Open it with the release that saved it, or fit the model again."
        )
