"""Small real data sets for the lessons. SOURCES.md, beside this file, gives their credits and licences."""

from importlib import resources

import pandas as pd

from bayesreg.errors import BayesregError, suggestion

# Each set's description, and the columns whose numbers are only labels.
_SETS: dict[str, tuple[str, tuple[str, ...]]] = {
    "batting": ("Hits (H), home runs (HR) and runs batted in (RBI) by season, 2022 to 2024. Lahman and SABR.", ()),
    "bcg": ("Log risk ratios of tuberculosis (yi, se) in 13 trials of the BCG vaccine. Colditz et al. (1994).", ()),
    "bikes": ("Daily Capital Bikeshare rides and temperature (°C) in 2011. Fanaee-T and Gama (2013).", ()),
    "chickweight": ("Chicks' weight (g) by age (days) on four diets. Crowder and Hand (1990).", ("Chick", "Diet")),
    "gala": ("Plant species and geography of 30 Galápagos islands. Johnson and Raven (1973).", ()),
    "housing": ("Tenants counted (Freq) by their satisfaction (Sat) with their flats. Madsen (1976).", ()),
    "lung": ("Days that lung cancer patients survived; status 2 is a death. Loprinzi et al. (1994).", ()),
    "oats": ("Harvests of three varieties under four doses of nitrogen, in split plots. Yates (1935).", ("nitrogen",)),
    "quine": ("Days absent from school, an overdispersed count. Quine, in Aitkin (1978).", ()),
    "sleepstudy": ("Reaction time (ms) by days of restricted sleep. Belenky et al. (2003).", ("Subject",)),
    "wine": ("Bitterness of wines, rated 1 to 5 by nine judges. Randall (1989).", ("judge",)),
}
_ORDERED = {"housing": {"Sat": ["Low", "Medium", "High"]}}


def available() -> dict[str, str]:
    """Each data set's name, with what it holds and whose it is."""
    return {name: description for name, (description, _) in _SETS.items()}


def load(name: str) -> pd.DataFrame:
    """A fresh copy of one data set."""
    if not isinstance(name, str) or name not in _SETS:
        raise BayesregError(f"There is no data set {name!r}. {suggestion(str(name), _SETS)}")
    with resources.files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        frame = pd.read_csv(file).astype(dict.fromkeys(_SETS[name][1], "category"))
    ordered = {column: pd.CategoricalDtype(levels, ordered=True) for column, levels in _ORDERED.get(name, {}).items()}
    return frame.astype(ordered)
