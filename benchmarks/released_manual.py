"""Run every Python example and command in release 0.1.0's manual against today's code. The manual is read from git.

    python benchmarks/released_manual.py

As in the tests, an example fails if it warns. Where the history is absent, as in a shallow clone, nothing is run.
"""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import bayesreg as br
from bayesreg import cli

RELEASE = "d0c2729"
ROOT = Path(__file__).resolve().parents[1]


def git(*arguments: str) -> str:
    return subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, check=True, encoding="utf-8").stdout


def examples(page: str) -> Iterator[tuple[str, str]]:
    """Each block of Python, and each line of a block that is a ``bayesreg`` command, with its kind."""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "python":
            yield "python", block
        else:
            yield from (("command", command) for command in re.findall(r"^(?:\S*/)?bayesreg +([^#\n]*)", block, re.M))


def lay_out(files: list[str]) -> None:
    """The release's prior files, and the data files that its commands name."""
    for name in files:
        if name.startswith("priors/"):
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(git("show", f"{RELEASE}:{name}"), encoding="utf-8")
    bikes = br.datasets.load("bikes")
    bikes[::2].to_csv("last-year.csv", index=False)
    bikes[1::2].to_csv("this-year.csv", index=False)


def run(kind: str, text: str, namespace: dict[str, object]) -> None:
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("error", br.BayesregWarning)
        if kind == "python":
            exec(text, namespace)  # noqa: S102 - our own manual
        elif status := cli.main(shlex.split(text)):
            raise RuntimeError(f"exit status {status}")


def main() -> int:
    os.environ.setdefault("MPLBACKEND", "Agg")
    try:
        files = git("ls-tree", "-r", "--name-only", RELEASE).splitlines()
    except (OSError, subprocess.CalledProcessError):
        print(f"Skipped: git has no commit {RELEASE} here.")
        return 0
    counts, failures = {"python": 0, "command": 0}, 0
    for name in filter(re.compile(r"README\.md|docs/.*\.md").fullmatch, files):
        namespace: dict[str, object] = {}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            lay_out(files)
            for number, (kind, text) in enumerate(examples(git("show", f"{RELEASE}:{name}")), start=1):
                counts[kind] += 1
                try:
                    run(kind, text, namespace)
                except (Exception, SystemExit) as error:
                    failures += 1
                    print(f"{name}, example {number}: {type(error).__name__}: {error}", flush=True)
    print(f"{counts['python']} Python examples and {counts['command']} commands ran; {failures} failed.")
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
