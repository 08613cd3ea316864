"""PyMC's ``ordered`` transform, for a variable with no initial value. ``pm.do`` refuses a model that has one."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered


class OrderedFromAnyStart(Ordered):
    """Alike priors all start at one point. Values that do not rise are taken to be a unit apart."""

    def forward(self, value: Any, *_inputs: Any) -> Any:
        gaps = value[..., 1:] - value[..., :-1]
        return pt.concatenate([value[..., :1], pt.log(pt.switch(gaps > 0, gaps, 1.0))], axis=-1)
