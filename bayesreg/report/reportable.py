"""What a page asks of a result."""

from typing import Protocol

import pandas as pd

from bayesreg.analysis.inference import Inference
from bayesreg.report.document import Block, Printable
from bayesreg.spec import Spec


class Reportable(Protocol):
    """``results.result.Result`` says what each of these means."""

    _spec: Spec

    @property
    def _inference(self) -> Inference: ...

    def tidy(self) -> pd.DataFrame: ...

    def check_residuals(self) -> Printable: ...

    def _blocks(self) -> list[Block]: ...

    def _diagnosis_blocks(self) -> list[Block]: ...

    def _fit_with_residuals(self) -> "Reportable | None": ...
