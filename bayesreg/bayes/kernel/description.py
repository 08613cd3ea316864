"""Describe a family or a kind of prior, if the files in the cache's key are all that defines it."""

from dataclasses import dataclass, field
from types import CodeType, FunctionType

from bayesreg.bayes.kernel.sources import PACKAGE

_HOMES = (str(PACKAGE / "families"), str(PACKAGE / "priors" / "distributions.py"))
_MODULES = ("bayesreg.families.", "bayesreg.priors.distributions")
_PLAIN = (str, int, float, type(None))


@dataclass
class Description:
    """``words`` name classes and settings. ``code`` is their methods', which differs once a module is reloaded."""

    words: list[str] = field(default_factory=list)
    code: list[CodeType] = field(default_factory=list)
    ours: bool = True

    def add(self, part: object) -> None:
        """Follows what an object holds, such as a family's link or the family inside a wrapper."""
        if isinstance(part, _PLAIN):
            self.words.append(repr(part))
        elif isinstance(part, tuple | list):
            self.words.append(f"{len(part)} items")
            for item in part:
                self.add(item)
        elif isinstance(part, dict):
            self.add(sorted(part.items()))
        elif isinstance(part, FunctionType):
            self._add_member("function", part)
        elif isinstance(part, type):
            self._add_class(part)
        else:
            self._add_class(type(part))
            if self.ours:
                self.add(sorted(vars(part).items()))

    def _add_class(self, kind: type) -> None:
        for base in kind.__mro__[:-1]:
            self.words.append(f"{base.__module__}.{base.__qualname__}")
            self.ours &= base.__module__.startswith(_MODULES)
            for name, member in vars(base).items():
                if not name.startswith("__"):
                    self._add_member(name, member.fget if isinstance(member, property) else member)

    def _add_member(self, name: str, member: object) -> None:
        function = getattr(member, "__func__", member)  # Inside a static or class method.
        if isinstance(function, FunctionType):
            self.code.append(function.__code__)
            self.words.append(f"{name}={function.__qualname__}")
            self.ours &= function.__code__.co_filename.startswith(_HOMES)
        elif isinstance(member, _PLAIN):
            self.words.append(f"{name}={member!r}")
        elif isinstance(member, type):  # A family's kind of distribution.
            self._add_class(member)
        elif callable(member):
            self.ours = False


def describe(part: object) -> Description:
    description = Description()
    description.add(part)
    return description
