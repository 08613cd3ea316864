"""Several results in one figure: each is a layer, with a name, a colour and an interval of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bayesreg.analysis.inference import Inference
from bayesreg.analysis.spread import EQUAL_TAILED, Summary
from bayesreg.errors import BayesregError
from bayesreg.plots import scenes
from bayesreg.plots.figures import theme

_INTERVAL_WORDS = {EQUAL_TAILED: "", "hdi": "highest-density ", "bca": "BCa "}


@dataclass(frozen=True)
class Layer:
    name: str
    inference: Inference
    color: str
    summary: Summary

    def colors(self, groups: int) -> Sequence[str]:
        """A few groups share a panel and differ in colour; many get a panel each."""
        return theme.CYCLE if 1 < groups <= len(theme.CYCLE) else [self.color] * groups

    def interval(self, kind: str) -> str:
        """BCa has no meaning for a new observation."""
        return EQUAL_TAILED if (kind, self.summary.interval) == ("prediction", "bca") else self.summary.interval

    @property
    def kinds(self) -> list[str]:
        """A new category or count of successes is not on the scale of a probability, so it is left out beside one."""
        family = self.inference.spec.family
        return ["mean"] if family.takes_trials or family.has_categories else ["mean", "prediction"]


def make_layers(by_name: Mapping[str, Inference], level: float = 0.95, interval: str = EQUAL_TAILED) -> list[Layer]:
    colors = theme.colors_for([inference.method for inference in by_name.values()])
    return [
        Layer(name, inference, color, inference.summary(level, inference.interval_among(by_name.values(), interval)))
        for (name, inference), color in zip(by_name.items(), colors, strict=True)
    ]


def interval_words(interval: str, *inferences: Inference) -> str:
    """Such as "credible interval". Several results need not agree on the first word, so they go without."""
    if len(inferences) == 1 and interval != "hdi":
        return f"{_INTERVAL_WORDS[interval]}{inferences[0].interval_name} interval"
    return f"{_INTERVAL_WORDS[interval]}interval"


def shared_axis(by_name: Mapping[str, Inference], back_transform: bool, parameter: str | None = None) -> str:
    """The label of the axis that the results' predictions share; refused if they cannot share one."""
    labels = {scenes.axis_label(each.quantity("mean", back_transform, parameter)) for each in by_name.values()}
    if len(labels) > 1:
        raise BayesregError(
            f"These results predict different things ({', '.join(sorted(labels))}), so they share no axis."
        )
    return labels.pop()
