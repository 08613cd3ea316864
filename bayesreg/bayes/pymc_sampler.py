"""Run PyMC's own samplers, on the plain model or on any other."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.chains import MAX_TREE_DEPTH, Chains, Settings
from bayesreg.bayes.libraries import quiet_pymc, without_compilers
from bayesreg.bayes.pymc_model import build_model
from bayesreg.progress import stage
from bayesreg.spec import Spec

_STATISTICS = ("diverging", "energy", "tree_depth", "n_steps", "step_size", "acceptance_rate", "lp")
_MOST_FOR_DENSE_MASS = 30


def _began_with_interrupt(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _began_with_interrupt(error.__cause__ or error.__context__)
    )


def run_pymc(spec: Spec, starts: Array, settings: Settings, seed: int, *, likelihood: bool, compiles: bool) -> Chains:
    """PyMC's own NUTS. ``starts`` has a row for each chain, in the priors' coordinates."""
    with quiet_pymc(), nullcontext() if compiles else without_compilers():
        plain = build_model(spec, likelihood=likelihood)
    initial_values = [plain.of_prior_variables(start) for start in starts]
    draws_of, statistics = sample_by_pymc(
        plain.model, initial_values, settings, seed, spec.blocks.size, compiles=compiles
    )
    return Chains(plain.values((settings.chains, settings.tune + settings.draws), draws_of), statistics, settings.tune)


def sample_by_pymc(
    model: Any,
    initial_values: Sequence[Mapping[str, Array]],
    settings: Settings,
    seed: int,
    smooth_size: int,
    *,
    compiles: bool,
) -> tuple[Callable[[str], Any], dict[str, Array]]:
    """A variable's draws by its name, and the statistics of NUTS, which moves ``smooth_size`` of the values.

    Unless it ``compiles`` with Numba, it runs in PyTensor's Python mode. The C mode needs a compiler and a BLAS that
    pip does not bring.
    """
    done, total = 0, settings.chains * (settings.tune + settings.draws)

    def count_draw(draw: Any, **_: Any) -> None:
        nonlocal done
        if draw.chain > done * settings.chains // total:  # Ctrl-C ended the last chain early, and PyMC went on.
            raise KeyboardInterrupt
        done += 1

    mode = nullcontext() if compiles else without_compilers()
    with stage("Compiling and sampling with PyMC", lambda: done / total), quiet_pymc(), mode:
        import pymc as pm

        nuts = {"target_accept": settings.target_accept, "max_treedepth": MAX_TREE_DEPTH}
        try:
            trace = pm.sample(
                model=model,
                draws=settings.draws,
                tune=settings.tune,
                chains=settings.chains,
                cores=1,
                nuts_sampler="pymc",
                **({"nuts": nuts} if smooth_size else {}),
                init="adapt_full" if smooth_size <= _MOST_FOR_DENSE_MASS else "adapt_diag",
                initvals=initial_values,
                random_seed=seed,
                callback=count_draw,
                compile_kwargs={"mode": "NUMBA"} if compiles else None,
                progressbar=False,
                discard_tuned_samples=False,
                compute_convergence_checks=False,
                return_inferencedata=False,
            )
        except ValueError:
            if not 0 < done < total:
                raise
        except SystemError as error:  # What Numba makes of a Ctrl-C that arrives inside compiled code.
            if not _began_with_interrupt(error):
                raise
    if done < total:  # PyMC swallows Ctrl-C and goes on with the draws it has.
        raise KeyboardInterrupt
    renamed = {"tree_depth": "depth", "n_steps": "tree_size", "acceptance_rate": "mean_tree_accept", "lp": "model_logp"}
    statistics = {
        name: np.array(trace.get_sampler_stats(renamed.get(name, name), combine=False, squeeze=False))
        for name in _STATISTICS
        if renamed.get(name, name) in trace.stat_names
    }
    return lambda name: trace.get_values(name, combine=False, squeeze=False), statistics
