"""Which status of ``Surv`` is the event. Priors for the time to one event say nothing of the time to another."""

from dataclasses import dataclass

from bayesreg.design.syntax import Node
from bayesreg.errors import PriorError, PriorWarning, warn


@dataclass(frozen=True)
class Status:
    """The event is that ``column`` is ``event``. ``reading`` says how that is known.

    It is "stated" by a comparison, "read" from the values, or "assumed" where every value is 1.
    """

    column: str
    event: str
    reading: str

    @classmethod
    def of(cls, node: Node, event: str, *, any_censored: bool) -> "Status":
        """``event`` is the value of ``node`` that marks one."""
        if (node.kind, node.value) == ("infix", "=="):
            column, value = sorted(node.children, key=lambda child: child.kind in ("number", "text"))
            return cls(column.key, "1" if value.key in ("TRUE", "True") else value.key, "stated")
        reading = "assumed" if event == "1" and not any_censored else "read"
        return cls(node.key, "1" if event == "True" else event, reading)

    def __str__(self) -> str:
        return f"{self.column} == {self.event}"


def check_same_event(then: Status, now: Status) -> None:
    """0/1 and 1/2 are two codings of one event, and nothing but 1s could be either."""
    if now.reading == "assumed" and then.event == "2":
        raise PriorError(
            f"These priors were derived with {then} as the event. Here {now.column} is 1 in every row, which would be "
            f"read as an event in each. If these rows are all censored, write Surv(time, {now.column} == 2); if none "
            "is, give the time alone as the outcome."
        )
    recoded = then.reading != "stated" and now.reading != "stated" and then.reading != "assumed"
    if then.column != now.column:
        warn(
            f"These priors come from a model whose event was {then}, and here it is {now}. Check that they still "
            "apply, or derive them for this event.",
            PriorWarning,
        )
    elif then.event != now.event and not recoded:
        raise PriorError(
            f"These priors were derived with {then} as the event, not {now}. If it is the same event, code it as it "
            "was; otherwise derive the priors for this one."
        )
