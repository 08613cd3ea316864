"""Contrasts that R keeps on a factor. A pandas column cannot hold them, so the formula must ask for them."""

from typing import Any

import numpy as np

from bayesreg.errors import DataWarning, warn

_WRITABLE = ("contr.treatment", "contr.sum", "contr.helmert", "contr.poly")


def warn_of_contrasts(name: str, factor: Any) -> None:
    if "contrasts" not in factor.attributes:
        return
    contrast = _contrast(factor.attributes["contrasts"], len(factor.attribute("levels")))
    if contrast == "contr.treatment":
        return
    column = name if name.isidentifier() else f"`{name}`"
    if contrast is None:
        remedy = (
            f"C({column}, contr.sum) and the like give the standard ones, but these are none of them: "
            "add their columns to the data in R, with model.matrix()."
        )
    else:
        remedy = f"For R's, write C({column}, {contrast}) in the formula."
    warn(
        f"The factor {name!r} has contrasts of its own in R, which are not kept. Here its levels are compared with "
        f"the first, so coefficients, also of terms that interact with it, differ from R's. {remedy}",
        DataWarning,
    )


def _contrast(stored: Any, levels: int) -> str | None:
    """As it is written in ``C()``. R stores the name of a function, or a matrix with a row for each level."""
    if stored.kind == "STR":
        name = stored.values()[0]
        if name == "contr.SAS":
            return f"contr.treatment({levels}, base = {levels})"
        return str(name) if name in _WRITABLE else None
    if stored.kind not in ("REAL", "INT") or stored.attribute("dim") != [levels, levels - 1]:
        return None
    matrix = np.asarray(stored.values(), dtype=float).reshape(levels - 1, levels).T
    row, column = np.ogrid[:levels, : levels - 1]
    base = int(np.abs(matrix).sum(axis=1).argmin())
    # Orthogonal polynomials are the powers made orthonormal in turn, each with a positive leading coefficient.
    powers, triangle = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, levels), levels - 1))
    known = {
        f"contr.treatment({levels}, base = {base + 1})" if base else "contr.treatment": row
        == column + (column >= base),
        "contr.sum": np.where(row == levels - 1, -1, row == column),
        "contr.helmert": np.where(row == column + 1, row, np.where(row <= column, -1, 0)),
        "contr.poly": (powers * np.sign(np.diag(triangle)))[:, 1:],
    }
    return next((name for name, coding in known.items() if np.allclose(matrix, coding)), None)
