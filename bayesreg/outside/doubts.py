"""Where a PyMC model's simulations or log likelihood do not mean what they seem to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.bayes.pymc_nodes import is_response_column
from bayesreg.errors import DataWarning, listing, warn


@dataclass(frozen=True)
class Doubts:
    """Each lists names. The ``censored`` outcomes have limits that were set by which rows the study saw in full."""

    potentials_of_prior: list[str]
    potentials_of_data: list[str]
    censored: list[str]
    children_of_data: list[str]  # Unknowns whose prior depends on an observed variable.

    def against_simulating(self, outcome: str) -> str:
        """Why simulated outcomes would not be like the data, even if the model is right; or else nothing."""
        if self.potentials_of_data:
            return (
                f"the potential {listing(self.potentials_of_data)} reads the outcome, and neither simulations nor the "
                "rows' log likelihood allow for it."
            )
        return describe_censoring(outcome) if outcome in self.censored else ""

    @property
    def caution(self) -> str:
        if not self.potentials_of_prior:
            return ""
        names = listing(self.potentials_of_prior)
        return f"The potential {names} is taken for part of the prior, so LOO and simulations ignore it."


def describe_censoring(outcome: str) -> str:
    return (
        f"{outcome!r} is censored in some rows, and simulations would not be censored as the data were. A formula with "
        "cens() or Surv() has these checks."
    )


def find_doubts(model: Any) -> Doubts:
    from pytensor.graph.traversal import ancestors

    outcomes = {each: np.asarray(model.rvs_to_values[each].eval()) for each in model.observed_RVs}

    def is_outcome(node: Any) -> bool:
        values = node.get_value() if hasattr(node, "get_value") else getattr(node, "data", ())
        return node in outcomes or any(each.ndim and np.array_equal(values, each) for each in outcomes.values())

    of_data = [each.name for each in model.potentials if any(map(is_outcome, ancestors([each], model.free_RVs)))]
    return Doubts(
        [each.name for each in model.potentials if each.name not in of_data],
        of_data,
        [each.name for each, observed in outcomes.items() if _is_censored_by_row(model, each, observed)],
        [each.name for each in model.free_RVs if not outcomes.keys().isdisjoint(ancestors([each]))],
    )


def _is_censored_by_row(model: Any, variable: Any, observed: Any) -> bool:
    """As ``to_pymc()`` writes it; or by ``pm.Censored``, with a limit only in the rows that reached theirs."""
    from pytensor.graph.traversal import ancestors

    inputs = variable.owner.inputs
    if any(is_response_column(node) and node.name == "censoring" for node in ancestors(inputs, model.basic_RVs)):
        return True
    if type(variable.owner.op).__name__ != "CensoredRV":
        return False
    limits = [each.eval() for each in inputs[1:3] if set(model.basic_RVs).isdisjoint(ancestors([each]))]
    return any(np.isinf(limit).any() and np.any(limit == observed) for limit in limits)


def warn_of_unread_columns(model: Any) -> None:
    """After ``to_pymc(likelihood=False)``, what the formula's left side said is for the user to apply."""
    from pytensor.graph.traversal import ancestors

    read = set(ancestors(model.basic_RVs + model.potentials))
    unread = [each.name for each in model.data_vars if is_response_column(each) and each not in read]
    if unread and (model.observed_RVs or model.potentials):
        warn(
            f"The formula gave the outcome {listing(unread)}, and the likelihood that was added does not read that "
            f"node. It is ignored unless you apply it, as model[{unread[0]!r}] or from your own copy.",
            DataWarning,
        )
