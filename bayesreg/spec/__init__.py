"""A spec holds a model's design, family, rows and priors: all that an engine needs."""

from bayesreg.spec.spec import Spec

__all__ = ["Spec"]
