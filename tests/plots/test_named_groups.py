"""A plot of a named group is ``predict`` at that group's own row."""

import functools

import numpy as np
import pandas as pd
import pytest
from support import unwarned

import bayesreg as br

RNG = np.random.default_rng(0)
ROOM = np.arange(120) // 10
DATA = pd.DataFrame(
    {
        "room": ROOM,
        "ward": np.array(list("abcd"))[ROOM // 3],
        "bed": ROOM % 3,  # It names a room only together with the ward.
        "arm": np.where(ROOM % 4, "drug", "care"),
        "sunny": ROOM % 5 == 0,
        "size": RNG.normal(10, 2, 12)[ROOM],
        "x": RNG.normal(size=120),
    }
)
DATA["y"] = RNG.poisson(np.exp(DATA.eval("0.1 * size + 0.3 * x + (arm == 'drug') + 0.2 * room")))
ENDS = DATA.drop_duplicates("room").assign(x=DATA.x.max()).set_index("room", drop=False)


@functools.cache
def posterior_of(groups, family="gaussian"):
    with unwarned():
        return br.Model(f"y ~ x * arm + size + sunny + {groups}", DATA, family).sample(50, 1, tune=50, seed=1)


def ends_of_curves(figure):
    lines = [line for panel in figure.axes for line in panel.lines if line.get_linestyle() == "-"]
    return [line.get_ydata()[-1] for line in lines]


def caption(figure):
    return " ".join(figure.get_suptitle().split())


@pytest.mark.parametrize(
    ("groups", "family"),
    [("(x | room)", "gaussian"), ("(1 | ward/room)", "gaussian"), ("(1 | ward) + (1 | room)", "poisson")],
)
def test_each_group_is_drawn_with_its_own_predictors_and_enclosing_group(groups, family):
    posterior = posterior_of(groups, family)
    expected, figure = posterior.predict(ENDS).estimate, posterior.plot.fit("x", by="room")
    assert ends_of_curves(figure) == pytest.approx(list(expected))
    assert "Each room has its own arm" in caption(figure)
    one = posterior.plot.fit("x", at={"room": 4})
    assert ends_of_curves(one) == pytest.approx([expected[4]])
    assert "arm = care" in caption(one)


def test_a_group_may_take_two_columns_to_name():
    posterior = posterior_of("(1 | ward/bed)")
    figure = posterior.plot.fit("x", by="bed", at={"ward": "b"})
    assert ends_of_curves(figure) == pytest.approx(list(posterior.predict(ENDS.query("ward == 'b'")).estimate))


def test_a_given_value_comes_first_and_a_new_group_is_typical():
    posterior = posterior_of("(1 | ward/room)")
    figure = posterior.plot.fit("x", at={"room": 4, "arm": "drug"})
    assert ends_of_curves(figure) == pytest.approx(list(posterior.predict(ENDS.loc[[4]].assign(arm="drug")).estimate))
    known, new = (panel.get_title(loc="left") for panel in posterior.plot.halfeye(at={"room": [4, 99]}).axes)
    assert "care" in known
    assert "ward" in known
    assert "drug" in new
    assert "ward" not in new


def test_a_factors_level_has_its_own_values_too():
    fit = br.Model("y ~ factor(room) + x + x:size", DATA).ols()
    figure = fit.plot.fit("x", at={"room": 7})
    assert ends_of_curves(figure) == pytest.approx(list(fit.predict(ENDS.loc[[7]]).estimate))
