"""The peaks of a likelihood with several formulas, as places from which to look for the posterior's."""

from dataclasses import replace

import numpy as np
from scipy.linalg import orth

from bayesreg.bayes.rows import ReducedRows
from bayesreg.likelihood.likelihoods import Basis, Likelihoods
from bayesreg.likelihood.maxima import all_maxima
from bayesreg.likelihood.starts import SideFit
from bayesreg.likelihood.tilts import columns_to_tilt
from bayesreg.spec import Spec

_TOLERANCE = 1e-4
_MOST_PEAKS = 4


def fits_at_peaks(spec: Spec, rows: ReducedRows) -> list[SideFit]:
    """The highest peaks, and the highest climb that ran off towards no noise, where a prior can make a peak."""
    parts = rows.encoded.predictors
    by_name = {each.name: each for each in spec.family.parameters}
    entangled = [parts[each.number] for each in spec.predictors[1:] if not by_name[each.parameter].stands_apart]
    if spec.family.has_one_peak or not any(columns_to_tilt(part.matrix) for part in entangled):
        return []  # The search has the other starts already.
    sizes = [np.linalg.norm(part.matrix, axis=0) + 1e-300 for part in parts]
    bases = [
        Basis(by_name.get(predictor.parameter), orth(part.matrix / size), part.offset, part.matrix)
        for predictor, part, size in zip(spec.predictors, parts, sizes, strict=True)
    ]
    problem = replace(Likelihoods.of(spec.family, bases, rows.response), counts=rows.counts[None])
    found, heights = all_maxima(problem, _TOLERANCE)
    distinct = np.unique(-heights.round(1), return_index=True)[1][:_MOST_PEAKS]
    chosen = [index for index in distinct if np.isfinite(heights[index])]
    if (ran_off := problem.noiseless(problem.linear(found.points)).any(axis=1)).any():
        chosen.append(np.argmax(np.where(ran_off, problem.heights(found.points), -np.inf)))
    fits = []
    for point in found.points[chosen]:
        linear = problem.linear(point[None])
        coefficients = np.linalg.lstsq(parts[0].matrix / sizes[0], linear[0][0] - parts[0].offset)[0] / sizes[0]
        parameters = [np.broadcast_to(each, linear[0].shape)[0] for each in problem.at(linear).parameters]
        fits.append(SideFit(coefficients, np.array(parameters)))
    return fits
