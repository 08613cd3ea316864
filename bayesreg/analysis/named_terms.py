"""Share out the terms that a user names among the results under comparison."""

from collections.abc import Sequence

from bayesreg.analysis.inference import Inference
from bayesreg.parts.parameters import R_SQUARED

Terms = str | list[str] | None


def terms_of_each(inferences: Sequence[Inference], terms: Terms) -> list[Terms]:
    """Models under comparison may differ in their terms; a name need only belong to one of them."""
    if terms is None:
        return [None] * len(inferences)
    names = list(terms) if isinstance(terms, list | tuple) and terms else [str(terms)]
    for name in names:
        if not any(_has_term(inference, str(name)) for inference in inferences):
            inferences[0].spec.names.select(name)  # This refuses it, and suggests a name.
    return [[name for name in names if _has_term(inference, name)] for inference in inferences]


def _has_term(inference: Inference, name: str) -> bool:
    if name == R_SQUARED and inference.r_squared is not None:
        return True
    return inference.spec.names.find(name) is not None or bool(inference.spec.names.find_term(name))
