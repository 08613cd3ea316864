"""``group_effects(total=True)`` against what ``predict`` gives for each group."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import unwarned

import bayesreg as br

RNG = np.random.default_rng(3)
ROOM = np.arange(192) // 12
DATA = pd.DataFrame(
    {
        "ward": ROOM // 4,
        "room": ROOM,
        "arm": np.where(ROOM % 2, "drug", "care"),  # Like ``size``, it is the same throughout a room.
        "size": RNG.normal(10, 2, 16)[ROOM],
        "nurse": RNG.integers(0, 5, 192),
        "shift": np.resize(["day", "late", "night"], 192),
        "x": RNG.normal(5, 1, 192),
        "z": RNG.normal(3, 1, 192),
    }
)
DATA["dark"] = DATA["shift"] == "night"
DATA["centred"] = DATA.x - 5
DATA["y"] = 20 + DATA.eval("3 * ward + x * (1 + room % 2) + z + 2 * (shift == 'late')") + RNG.normal(size=192)
DATA["count"] = RNG.poisson(DATA.y)
SHIFTS = {f"shift[{level}]": {"shift": level} for level in ("day", "late", "night")}


@functools.cache
def posterior_of(formula):
    with unwarned():
        family = "poisson" if formula.startswith("count") else "gaussian"
        return br.Model(formula, DATA, family).sample(50, chains=1, tune=50, seed=1)


def difference(high, low):
    return [(1, high), (-1, low)]


LINE = {"Intercept": {}, "x": difference({"x": 1}, {})}
LATE_SLOPE = {"x:shift[late]": difference({"shift": "late", "x": 1}, {"shift": "late"})}
SHIFT_GAPS = {"Intercept": {}} | {f"shift[T.{s}]": difference({"shift": s}, {}) for s in ("late", "night")}


@pytest.mark.parametrize(
    ("formula", "group", "meanings"),
    [
        ("y ~ shift + (0 + shift | room)", "room", SHIFTS),
        ("count ~ shift * z + (0 + shift | room)", "room", SHIFTS),
        ("y ~ 0 + shift + (shift | room)", "room", SHIFT_GAPS),
        ("y ~ C(shift, contr.sum) + (shift | room)", "room", SHIFT_GAPS),
        ("y ~ shift + (1 | room) + (0 + shift | room)", "room", {"Intercept": {}} | SHIFTS),
        ("y ~ shift + (C(shift, contr.sum) | room)", "room", {"Intercept": [(1 / 3, at) for at in SHIFTS.values()]}),
        ("y ~ 0 + dark + (1 | room)", "room", {"Intercept": {}}),
        ("y ~ dark + (0 + dark | room)", "room", {"dark[False]": {}, "dark[True]": {"dark": True}}),
        ("y ~ 0 + shift + (shift || room)", "room", {"Intercept": {}}),
        ("y ~ shift + (0 + shift || room)", "room", SHIFTS),
        ("y ~ 0 + shift + (1 | room)", "room", {"Intercept": {}}),
        ("y ~ shift/x + (x | room)", "room", LINE),
        ("y ~ center(x) + z + (x | room)", "room", LINE),
        ("y ~ scale(x) + (x || room)", "room", LINE),
        ("y ~ centred + (x | room)", "room", LINE),
        ("y ~ center(x) + (0 + x | room)", "room", {"x": LINE["x"]}),
        ("y ~ x + (center(x) | room)", "room", {"Intercept": {"x": DATA.x.mean()}, "center(x)": LINE["x"]}),
        ("y ~ x + I(x^2) + (x | room)", "room", {"Intercept": {}, "x": [(0.5, {"x": 1}), (-0.5, {"x": -1})]}),
        ("y ~ center(x) * arm + ns(size, 2) + (x | room)", "room", LINE),
        ("y ~ x * shift + (0 + x:shift | room)", "room", LATE_SLOPE),
        ("y ~ x + (x | ward/room)", "ward:room", LINE),
        ("y ~ x + (1 | room) + (center(x) | ward) + (1 | nurse)", "room", {"Intercept": {"x": DATA.x.mean()}}),
        ("y ~ x + factor(ward) + (1 | room)", "room", {"Intercept": {}}),
        ("y ~ x + (x | ward) + (1 | room)", "ward", LINE),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_groups_totals_are_what_predict_gives_for_it(formula, group, meanings):
    posterior = posterior_of(formula)
    totals = posterior.group_effects(group, total=True).loc[group]
    base = DATA.drop_duplicates(group.split(":")).assign(x=0.0, z=0.0, shift="day", dark=False)
    known = set(posterior.group_effects().index.get_level_values("group"))
    groups = ["ward"] if group == "ward" else sorted(known - {"nurse"})

    def link(at):
        return posterior.predict_draws(base.assign(**at).eval("centred = x - 5"), "link", groups=groups).to_numpy()

    for term, meaning in meanings.items():
        draws = link(meaning) if isinstance(meaning, dict) else sum(weight * link(at) for weight, at in meaning)
        expected = [draws.mean(axis=0), draws.std(axis=0, ddof=1), *np.quantile(draws, [0.025, 0.975], axis=0)]
        assert_allclose(totals.xs(term, level="term").T, expected, rtol=1e-8)


def test_totals_stay_accurate_far_from_zero():
    data = DATA.assign(x=DATA.x + 1e9, z=DATA.z + 1e9)
    with unwarned():
        posterior = br.Model("y ~ center(x) + z + (0 + x | room)", data).sample(50, chains=1, tune=50, seed=1)
    shared = posterior.group_effects(total=True).estimate - posterior.group_effects().estimate
    assert_allclose(shared, posterior.tidy().estimate["center(x)"], rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "further"),
    [
        ("y ~ x + I(x^2) + (x | room)", {"I(x^2)": "x**2"}),
        ("y ~ poly(x, 2, raw = TRUE) + (x | room)", {"poly(x, 2, raw = TRUE)[2]": "x**2"}),
        ("count ~ x + log(x + 1) + z + (x || room)", {"log(x + 1)": "log(x + 1)"}),
        ("y ~ log(x) + (x | room)", {"log(x)": "log(x)"}),
        ("y ~ shift/log(x) + (x | room)", {"log(x)": "log(x)"}),
        ("y ~ (x + I(x^2)) * arm + (x | room)", {"I(x^2)": "x**2"}),
        ("y ~ x + I(x^2 * size) + (x | room)", {"I(x^2 * size)": "x**2 * size"}),
        ("y ~ x + I(x^2) + (x | room) + (0 + I(x^2) | ward)", {"I(x^2)": "x**2"}),
        ("y ~ x + I(x^2) + (0 + x | room)", {"I(x^2)": "x**2"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_curves_other_coefficients_complete_the_totals(formula, further):
    posterior = posterior_of(formula)
    totals = posterior.group_effects("room", total=True).loc["room"].estimate.unstack("term", sort=False)
    assert set(totals) == {"Intercept", "x", *further}
    for x in (3.0, 4.5, 8.0):
        new = DATA.drop_duplicates("room").assign(x=x, z=0.0, shift="day")
        columns = {"Intercept": "x**0", "x": "x"} | further
        added = sum(totals[name].to_numpy() * new.eval(column) for name, column in columns.items())
        assert_allclose(added, posterior.predict(new, "link").estimate, rtol=1e-8)


def test_a_spline_keeps_its_own_coefficients_and_the_plots_name_them():
    posterior = posterior_of("y ~ ns(x, 3) + (x | room)")
    totals = posterior.group_effects(total=True).estimate["room"]["3"]
    basis = [f"ns(x, 3)[{k}]" for k in (1, 2, 3)]
    assert list(totals.index) == ["Intercept", "x", *basis]
    assert_allclose(totals[basis], posterior.tidy().estimate[basis])
    for figure in (posterior.plot.shrinkage(), posterior.plot.caterpillar(total=True)):
        assert basis[0] in " ".join(figure.get_suptitle().split())
