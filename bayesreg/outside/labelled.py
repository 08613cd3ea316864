"""An xarray variable of draws, as a layout and plain arrays."""

from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.errors import DataError, listing
from bayesreg.spec.outside import Variable

DRAW_DIMS = ("chain", "draw")


def plain_array(values: Any) -> Array:
    """Labels as an array that a file can hold without pickle."""
    array = np.asarray(values)
    return (
        array.copy()
        if array.dtype.kind in "biufUM"
        else np.array([str(each) for each in array.ravel()]).reshape(array.shape)
    )


def layout_of(name: str, variable: Any) -> Variable:
    dims = tuple(dim for dim in variable.dims if dim not in DRAW_DIMS)
    return Variable(name, tuple(map(str, dims)), tuple(plain_array(variable[dim].values) for dim in dims))


def by_draw(name: str, variable: Any) -> Array:
    """Chains by draws by elements."""
    if not set(DRAW_DIMS) <= set(variable.dims):
        dims = listing(variable.dims) or "none"
        raise DataError(f"These are not draws: {name!r} lacks the dimensions 'chain' and 'draw', and has {dims}.")
    if variable.dtype.kind not in "biuf":
        raise DataError(f"The draws of {name!r} are not real numbers. Leave it out with variables=.")
    values = variable.transpose(*DRAW_DIMS, ...).values
    return values.reshape(*values.shape[:2], -1)
