"""Tell whether groups were already used for the priors, without keeping their labels.

A fit passes on what it learnt of the population, but not each group's own effect. A second fit of the same groups
would take them for new ones. With n1 and n2 groups of which k are shared, the true variance of the population's mean
is then 1 + 2 k / (n1 + n2) times the one that is reported. The clusters of a classical fit are groups too.
"""

import hashlib
from collections.abc import Mapping, Sequence
from fractions import Fraction

from bayesreg.design.spelling import plain_form
from bayesreg.errors import PriorError, PriorWarning, counted, listing, warn
from bayesreg.priors.prior_set import Source

Levels = Sequence[Sequence[str]]  # Each group has a label for each column of its grouping.

HASH_BYTES = 6  # Two studies at the limit of 200,000 groups then share a hash by accident once in 7,000 times.
_TOLERATED_OVERLAP = 0.05  # Of 2 k / (n1 + n2): standard errors are then at most 2.5% too small.


def hash_labels(level: Sequence[str]) -> str:
    """Files hold these, so the recipe is part of their format. A label typed another way is the same label."""
    text = "\0".join(map(_plain, level))
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=HASH_BYTES).hexdigest()


def _plain(label: str) -> str:
    form = plain_form(label)
    return form if isinstance(form, str) else str(Fraction(form))  # Equal numbers, such as 6 and 6.0, have one text.


def hash_groups(groups: Mapping[str, Levels], earlier: Mapping[str, frozenset[str]]) -> dict[str, frozenset[str]]:
    """For each grouping, the hashes of these labels and of the ``earlier`` ones."""
    joined = {name: earlier.get(name, frozenset()).union(map(hash_labels, levels)) for name, levels in groups.items()}
    return {**earlier, **joined}


def check_groups_are_new(source: Source, groups: Mapping[str, Levels]) -> None:
    for name in dict.fromkeys([*groups, *source.groups]):
        if name in source.new_groups:
            continue
        remedies = (
            "If they are the same groups, fit the earlier rows and these together in one model. If they are others "
            f"that reuse the labels, say so with priors.for_new_groups({name!r}), or give them labels of their own."
        )
        if name not in source.groups:
            warn(
                f"These priors do not record which groups of {name!r} they were derived from. Any that are here again "
                f"count twice, and the posterior will be too sure. {remedies}",
                PriorWarning,
            )
            continue
        if name not in groups:
            warn(
                f"These priors were derived from groups of {name!r}, and these data have no such column in memory to "
                f"check them by. Any that are here again count twice, and the posterior will be too sure. {remedies}",
                PriorWarning,
            )
            continue
        earlier, levels = source.groups[name], groups[name]
        shared = [":".join(level) for level in levels if hash_labels(level) in earlier]
        if not shared:
            continue
        cause = (
            f"The priors were derived from {len(shared):,} of these {counted(len(levels), 'group')} of {name!r} "
            f"({listing(shared, 3)}). Priors do not hold each group's own effect, so those groups would count twice"
        )
        if 2 * len(shared) > _TOLERATED_OVERLAP * (len(earlier) + len(levels)):
            raise PriorError(f"{cause} and the posterior would be too sure. {remedies}")
        warn(f"{cause}, though they are too few to matter much. {remedies}", PriorWarning)
