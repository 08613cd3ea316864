"""What a residual test found, and the order in which to mend the failures."""

from dataclasses import dataclass

FLAG_BELOW = 0.01
CURVATURE, UNEQUAL_SPREAD, UNEQUAL_ZEROS = "curvature", "unequal spread", "unequal zeros"
PROPORTIONAL_ODDS, HETEROGENEITY = "proportional odds", "heterogeneity"
_LATER_TESTS = (PROPORTIONAL_ODDS, HETEROGENEITY, "dispersion", "zeros", "outliers", "uniformity", "serial correlation")


@dataclass(frozen=True)
class Finding:
    """``observed`` is to be read against ``expected``; ``departure`` says the same in words.

    ``may_be_spread`` marks a curvature that unequal spread alone could have produced.
    """

    name: str
    observed: float
    expected: float
    p_value: float
    departure: str
    remedy: str
    may_be_spread: bool = False


def failures(findings: list[Finding]) -> list[Finding]:
    """Causes come before their symptoms. Unequal spread and zeros each mimic the other, so the clearer goes first."""

    def place(finding: Finding) -> tuple[int, float]:
        if finding.name == CURVATURE:
            return (2 if finding.may_be_spread else 0), 0
        if finding.name in (UNEQUAL_SPREAD, UNEQUAL_ZEROS):
            return 1, finding.p_value
        return 3, _LATER_TESTS.index(finding.name)

    return sorted((finding for finding in findings if finding.p_value < FLAG_BELOW), key=place)
