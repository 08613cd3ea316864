"""The informed-prior analysis, on the bundled batting data."""

from bayesreg import datasets
from bayesreg.model import Model
from bayesreg.results.comparison import Comparison, compare

FORMULA = "RBI ~ I(H - 100)"
STORY = (
    "How many runs does a batter drive in, given his hits? All of 2023 gives robust priors, which let go if\n"
    "the game has changed. The data are the regulars of the two Chicago teams in 2024."
)


def run_demo(seed: int = 1) -> Comparison:
    batting = datasets.load("batting")
    priors = Model(FORMULA, batting[batting["year"] == 2023]).bootstrap(seed=seed).to_priors(robust=0.2)
    model = Model(FORMULA, batting[(batting["year"] == 2024) & batting["team"].isin(["CHA", "CHN"])], priors=priors)
    return compare(
        ols=model.ols(),
        bootstrap=model.bootstrap(seed=seed),
        prior=model.sample_prior(seed=seed),
        posterior=model.sample(seed=seed),
    )
