"""Run nutpie's NUTS on either engine's density. This is the only module that knows nutpie's internals."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.chains import MAX_TREE_DEPTH, Chains, Settings
from bayesreg.bayes.engine import WhitenedDensity
from bayesreg.bayes.general.compiled import CompiledDensity
from bayesreg.bayes.general.target import FreeDensity, GeneralDensity
from bayesreg.bayes.kernel.target import Kernel
from bayesreg.errors import FitError
from bayesreg.parallel import available_cores
from bayesreg.progress import stage

# nutpie's names for what ArviZ calls these.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "tree_depth": "depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
    "lp": "logp",
}


def _native_model(density: Kernel | CompiledDensity, start: Callable[[int], Array]) -> Any:
    from nutpie.compile_pymc import CompiledPyMCModel

    size = density.dimension
    if isinstance(density, Kernel):
        log_density, expand, user_data = density.log_density, density.expand, density.table.words
    else:
        log_density, expand, user_data = density.c_log_density, density.c_expand, density.shared
    known = {
        "dims": {"theta": ("parameter",)},
        "compiled_logp_func": log_density,
        "compiled_expand_func": expand,
        "initial_point_func": start,
        "user_data": user_data,
        "shared_data": {"density": density},  # The sampler keeps this alive, and with it every array.
        "n_expanded": size,
        "shape_info": (["theta"], [slice(0, size)], [(size,)]),
        "_n_dim": size,
        "_shapes": {"theta": (size,)},
        "_coords": {"parameter": [str(index) for index in range(size)]},
    }
    # The fields differ between versions; those not named here are unused on this path.
    return CompiledPyMCModel(**{field.name: known.get(field.name) for field in dataclasses.fields(CompiledPyMCModel)})


def _python_model(density: GeneralDensity | FreeDensity, start: Callable[[int], Array]) -> Any:
    from nutpie.compiled_pyfunc import from_pyfunc

    def expand(point: Array) -> dict[str, Array]:
        density.draws_done += 1
        return {"theta": density.parameters(point)}

    size = density.dimension
    return from_pyfunc(
        size, lambda: density.at, lambda *_: expand, [np.dtype(np.float64)], [(size,)], ["theta"],
        make_initial_point_fn=start,
    )  # fmt: skip


def _low_rank_option() -> dict[str, Any]:
    import nutpie

    renamed = "adaptation" in inspect.signature(nutpie.sample).parameters
    return {"adaptation": "low_rank"} if renamed else {"low_rank_modified_mass_matrix": True}


def run_nuts(
    density: WhitenedDensity | FreeDensity,
    start: Callable[[int], Array],
    settings: Settings,
    seed: int,
    *,
    low_rank: bool = False,
) -> Chains:
    """``start`` gives a chain's first point from the seed that nutpie passes it.

    With ``low_rank``, the warm-up learns the strongest correlations as well as the scales.
    """
    import nutpie

    if isinstance(density, Kernel | CompiledDensity):
        model, cores, label = _native_model(density, start), min(settings.chains, available_cores()), "Sampling"
    else:
        assert isinstance(density, GeneralDensity | FreeDensity)
        # Threads would only wait for each other at Python's lock.
        model, cores, label = _python_model(density, start), 1, "Sampling with the general engine"
    total = settings.chains * (settings.tune + settings.draws * settings.thin)
    sampler = nutpie.sample(
        model,
        draws=settings.draws * settings.thin,
        tune=settings.tune,
        chains=settings.chains,
        cores=cores,
        seed=seed,
        target_accept=settings.target_accept,
        maxdepth=MAX_TREE_DEPTH,
        progress_bar=False,
        return_raw_trace=True,
        **(
            {}
            if settings.step_size is None
            else {"step_size_adapt_method": repr(settings.step_size), "step_size_jitter": 0.0}
        ),
        **(_low_rank_option() if low_rank else {}),
        blocking=False,  # A blocking call swallows Ctrl-C and returns a short trace.
    )
    try:
        with stage(label, lambda: density.draws_done / total):
            trace = sampler.wait()
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    except RuntimeError as error:
        raise FitError(
            f"NUTS could not run on this posterior: {str(error).splitlines()[0]}. Check the priors against the data."
        ) from None
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's, which cannot be imported.
            raise
        raise FitError(
            "NUTS broke down, as it does when a chain runs off without end. The posterior may be improper: give every "
            "unknown a proper prior."
        ) from None
    return _read_trace(trace, density.dimension, settings.tune).thinned(settings.thin)


def _read_trace(trace: Any, size: int, tune: int) -> Chains:
    import pyarrow

    draws, statistics = trace.get_arrow_trace()
    values = np.stack([pyarrow.array(chain.column("theta")).flatten().to_numpy().reshape(-1, size) for chain in draws])
    columns = {
        ours: np.stack([chain.column(theirs).to_numpy() for chain in statistics])
        for ours, theirs in _STATISTICS.items()
    }
    return Chains(values, columns, tune)
