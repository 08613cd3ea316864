"""All of a model's coefficients, between the form that users see and the centred form that keeps their digits.

Each predictor's coefficients are centred by its own factorization.
"""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.factorization import Factorization
from bayesreg.spec import Spec


def factorized_places(spec: Spec) -> list[tuple[Factorization, slice]]:
    """Each predictor's factorization, and the places of its coefficients."""
    return [(qr, each.coefficients.places) for qr, each in zip(spec.factorizations, spec.predictors, strict=True)]


def uncenter(spec: Spec, centered: Array) -> Array:
    """Coefficients (last axis), from centred to reported. Any later values are dropped."""
    return np.concatenate([qr.uncenter(centered[..., places]) for qr, places in factorized_places(spec)], axis=-1)


def center(spec: Spec, values: Array) -> Array:
    """The inverse of ``uncenter``."""
    parts = [(qr, values[..., places]) for qr, places in factorized_places(spec)]
    return np.concatenate([part + (part @ qr.shift)[..., None] * qr.constant for qr, part in parts], axis=-1)


def from_bases(spec: Spec, points: Array) -> Array:
    """Points (last axis) over the predictors' orthonormal bases, with centred coefficients for their coordinates."""
    centered = points.copy()
    for qr, places in factorized_places(spec):
        centered[..., places] = points[..., places] @ qr.inverse.T
    return centered


def to_bases(spec: Spec, centered: Array) -> Array:
    """The inverse of ``from_bases``."""
    points = centered.copy()
    for qr, places in factorized_places(spec):
        points[..., places] = centered[..., places] @ qr.triangle[:-1, :-1].T
    return points
