"""What the user asked of a sampler, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bayesreg.arguments import MAX_CHAINS, MAX_DRAWS, check_choice, check_count, check_number, choose_seed
from bayesreg.errors import BayesregError
from bayesreg.memory import check_memory
from bayesreg.spec import Spec

# How many arrays of each size are held at the worst moment of sampling.
_COPIES_OF_DRAWS, _COPIES_OF_DESIGN = 3, 4

Init = Sequence[Mapping[int, float]]


@dataclass(frozen=True)
class Request:
    """None leaves the choice to us. ``init`` has, for each chain, starting values by the parameter's index."""

    sampler: str
    draws: int
    chains: int
    seed: int
    tune: int | None = None
    target_accept: float | None = None
    step_size: float | None = None
    init: Init | None = None
    precondition: bool = True

    @property
    def automatic(self) -> bool:
        return self.precondition and all(
            option is None for option in (self.tune, self.target_accept, self.step_size, self.init)
        )


def check_room_for_draws(spec: Spec, iterations: int) -> None:
    check_memory("The draws", iterations, spec.blocks.size, _COPIES_OF_DRAWS, "Ask for fewer draws or chains.")


def draws_fit(spec: Spec, iterations: int) -> bool:
    try:
        check_room_for_draws(spec, iterations)
    except BayesregError:
        return False
    return True


def read_options(
    sampler: str, draws: object, chains: object, seed: object, tune: object, target_accept: object, step_size: object,
    precondition: bool, samplers: tuple[str, ...],
) -> Request:  # fmt: skip
    """All that can be checked without the model."""
    chain_count = check_count("chains", chains, most=MAX_CHAINS)
    request = Request(
        check_choice("sampler", sampler, samplers),
        check_count("draws", draws, most=MAX_DRAWS // chain_count),
        chain_count,
        choose_seed(seed),
        None if tune is None else check_count("tune", tune, 0, MAX_DRAWS // chain_count),
        None if target_accept is None else check_number("target_accept", target_accept, positive=True),
        None if step_size is None else check_number("step_size", step_size, positive=True),
        precondition=bool(precondition),
    )
    if (request.target_accept or 0) >= 1:
        raise BayesregError(f"target_accept must be below 1, such as 0.95; got {target_accept!r}.")
    if request.step_size is not None and (sampler == "pymc" or target_accept is not None):
        raise BayesregError(
            "step_size fixes the step of the nutpie sampler; it goes with neither target_accept nor 'pymc'."
        )
    return request


def read_request(
    spec: Spec, sampler: str, draws: object, chains: object, seed: object, tune: object = None,
    target_accept: object = None, step_size: object = None, init: Any = None, precondition: bool = True,
    samplers: tuple[str, ...] = ("nutpie", "general", "pymc", "laplace"),
) -> Request:  # fmt: skip
    request = read_options(sampler, draws, chains, seed, tune, target_accept, step_size, precondition, samplers)
    if init is not None:
        request = replace(request, init=_read_init(spec, init, request.chains))
    check_room_for_draws(spec, request.chains * (request.draws + (request.tune or 0)))
    if spec.in_memory and (spec.groups or not spec.least_squares):
        check_memory("The design", len(spec), spec.coefficient_count, _COPIES_OF_DESIGN, "Use fewer rows or terms.")
    if sampler == "laplace" and not request.automatic:
        raise BayesregError(
            "The Laplace approximation runs no chains, so it takes no tune, target_accept, step_size or init."
        )
    return request


def init_by_chain(init: Any, chains: int) -> Sequence[Mapping[str, Any]]:
    starts = [init] * chains if isinstance(init, Mapping) else init
    if not isinstance(starts, list | tuple) or len(starts) != chains or not all(isinstance(s, Mapping) for s in starts):
        raise BayesregError(f"init must be a dict such as {{'x': 0}}, or a list of {chains} dicts, one for each chain.")
    return starts


def _read_init(spec: Spec, init: Any, chains: int) -> Init:
    return [
        {
            index: check_number(f"init for {name!r}", value)
            for name, value in start.items()
            for index in spec.names.select(name)
        }
        for start in init_by_chain(init, chains)
    ]
