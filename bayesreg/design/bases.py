"""Polynomial and spline bases with R's numbers. Each has a step that learns and a step that applies."""

from typing import Any

import numpy as np

from bayesreg.arguments import Array


def _recurrence(x: Array, weights: Array, degree: int) -> tuple[list[float], list[float]]:
    """Stieltjes's three-term recurrence for orthonormal polynomials; shorter if ``x`` has too few distinct values."""
    shifts: list[float] = []
    norms = [float(np.sqrt(weights.sum()))]
    before, current = np.zeros_like(x), np.sqrt(weights) / norms[0]
    while len(shifts) < degree and (len(norms) == 1 or norms[-1] > 1e-7 * np.abs(x).max()):
        shifts.append(float((x * current) @ current))
        following = (x - shifts[-1]) * current - norms[-1] * before
        norms.append(float(np.linalg.norm(following)))
        before, current = current, following / max(norms[-1], 1e-300)
    return shifts, norms


def learn_polynomial(x: Array, weights: Array, degree: int) -> dict[str, Any]:
    center = float(np.average(x, weights=weights))
    shifts, norms = _recurrence(x - center, weights, degree)
    if len(shifts) < degree or norms[-1] <= 1e-7 * np.abs(x - center).max():
        raise ValueError(f"a polynomial of degree {degree} needs more than {degree} distinct values")
    return {"center": center, "shifts": shifts, "norms": norms}


def gauss_points(x: Array, count: int) -> Array:
    """Points over their weights, with the moments of ``x`` (Golub and Welsch); and its ends, with no weight."""
    center = x.mean()
    shifts, norms = _recurrence(x - center, np.ones(len(x)), count)
    points, vectors = np.linalg.eigh(np.diag(shifts) + np.diag(norms[1:-1], -1))
    inside = np.clip(points + center, x.min(), x.max())
    return np.array([[*inside, x.min(), x.max()], [*len(x) * vectors[0] ** 2, 0, 0]])


def polynomial(x: Array, center: float, shifts: list[float], norms: list[float]) -> Array:
    columns = [np.zeros_like(x), np.full_like(x, 1 / norms[0])]
    for shift, norm, next_norm in zip(shifts, norms[:-1], norms[1:], strict=True):
        columns.append(((x - center - shift) * columns[-1] - norm * columns[-2]) / next_norm)
    return np.column_stack(columns[2:])


def learn_knots(x: Array, inner_count: int, knots: Array | None, boundary: Array | None) -> dict[str, Any]:
    """Boundary knots at the ends of ``x`` and inner knots at its quantiles, unless given."""
    ends = np.array([x.min(), x.max()]) if boundary is None else np.sort(boundary)
    if len(ends) != 2 or ends[0] == ends[1]:
        raise ValueError("a spline needs two different boundary knots")
    if knots is None:
        if inner_count < 0:
            raise ValueError(f"df must be at least {-inner_count} larger")
        inside = x[(x >= ends[0]) & (x <= ends[1])]
        if not len(inside):
            raise ValueError("no value lies between the boundary knots")
        knots = np.quantile(inside, np.linspace(0, 1, inner_count + 2)[1:-1])
    if np.any(knots <= ends[0]) or np.any(knots >= ends[1]):
        raise ValueError("every knot must lie strictly inside the boundary; lower df or give knots=")
    return {"knots": np.sort(knots).tolist(), "boundary": ends.tolist()}


def _splines(knots: list[float], boundary: list[float], degree: int) -> Any:
    from scipy.interpolate import BSpline

    padded = np.concatenate([[boundary[0]] * (degree + 1), knots, [boundary[1]] * (degree + 1)])
    return BSpline(padded, np.eye(len(padded) - degree - 1), degree)


def b_spline(x: Array, knots: list[float], boundary: list[float], degree: int, intercept: bool) -> Array:
    """R's ``bs``. Past the boundary it continues the end polynomials."""
    return np.asarray(_splines(knots, boundary, degree)(x)[:, 1 - intercept :])


def natural_spline(x: Array, knots: list[float], boundary: list[float], intercept: bool) -> Array:
    """R's ``ns``: cubic splines with no curvature at the boundary, and straight past it."""
    splines = _splines(knots, boundary, 3)
    inside = np.clip(x, boundary[0], boundary[1])
    values = splines(inside) + (x - inside)[:, None] * splines(inside, nu=1)
    curvature = splines(boundary, nu=2)[:, 1 - intercept :]
    straight_at_ends = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    return np.asarray(values[:, 1 - intercept :] @ straight_at_ends)
