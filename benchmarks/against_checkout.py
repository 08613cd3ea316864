"""The sampling cases here and in another checkout: ``python benchmarks/against_checkout.py FOLDER [CASE ...]``.

One process runs each version, and they take turns seed by seed, so that both meet the same machine. A ratio below 1
means that this checkout gives fewer effective draws per second.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from common import describe_machine, duration, header, hushed, row
from sampling import CASES, smallest_ess

SEEDS, SECONDS_FOR_A_CASE = 100, 8  # The smallest ESS moves by a quarter from seed to seed.


def serve():
    """Answer each line that names a case and a seed with the seconds taken and the smallest ESS."""
    import bayesreg as br

    frames = {}
    for line in sys.stdin:
        name, seed = json.loads(line)
        case = CASES[name]
        with hushed():
            if name not in frames:
                frames[name] = case.data()
                br.Model(case.formula, frames[name][:3000], case.family).sample(seed=0)
            started = time.perf_counter()
            posterior = br.Model(case.formula, frames[name], case.family).sample(seed=seed)
            converged = posterior.diagnose().ok
            elapsed = time.perf_counter() - started
        assert converged
        ess = smallest_ess(posterior.to_arviz(pointwise=False)["posterior"].data_vars.values())
        print(json.dumps([elapsed, ess]), flush=True)


def start_server(checkout, script=__file__):
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, script, "--serve"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)


def ask(server, name, seed):
    print(json.dumps([name, seed]), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


def compare(other, names):
    header("case", "there", "here", "ratio of ESS per second")
    with start_server(other) as there, start_server(Path(__file__).parents[1]) as here:
        for name in names:
            pairs = []
            while len(pairs) < SEEDS and (len(pairs) < 3 or sum(run[0] for run, _ in pairs) < SECONDS_FOR_A_CASE):
                pairs.append([ask(server, name, len(pairs) + 1) for server in (there, here)])
            sides = list(zip(*pairs, strict=True))
            times = [duration(statistics.median(seconds for seconds, _ in runs)) for runs in sides]
            rates = [statistics.median(ess / seconds for seconds, ess in runs) for runs in sides]
            row(name, *times, f"{rates[1] / rates[0]:.2f}")


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve()
    else:
        describe_machine()
        # Unless they are asked for, the cases that release 0.1.0 cannot run are left out.
        asked = [name for name in CASES if name.startswith(tuple(sys.argv[2:]))]
        compare(Path(sys.argv[1]).resolve(), asked or [name for name in CASES if CASES[name].in_first_release])
