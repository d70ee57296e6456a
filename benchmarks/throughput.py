"""`sgdsim.stationary` with its default statistics and settings, against three peers."""

import math
from statistics import geometric_mean

import sgdsim
from benchmarks.cases import STATISTICS, Case
from benchmarks.contenders.with_sgdsim import problem_of
from benchmarks.timing import contend
from sgdsim.results.tables import Table

CASES = [
    Case(problem, dim, steps=steps)
    for problem in ("quadratic", "least squares")
    for dim, steps in ((2, 5000), (20, 1000))
]
# With the number of warm calls, which is smaller for the slow ones.
PEERS = {"jax": 2, "numba": 3, "numpy": 1}


def check_agreement(case, peer, ours, theirs):
    for name, (a, a_error), (b, b_error) in zip(STATISTICS, ours, theirs, strict=True):
        if not abs(a - b) <= 4.5 * math.hypot(a_error, b_error):
            raise SystemExit(f"{peer} and sgdsim disagree on {name} in {case}: {b} and {a}")


def main():
    rows, firsts, ratios = [], [], {peer: [] for peer in PEERS}
    for case in CASES:
        trial = sgdsim.stationary(problem_of(case), case.step_size, chains=2, steps=1)
        case = case._replace(burn_in=trial.settings["burn_in"])
        work = case.chains * case.dim * (case.burn_in + case.steps) / 1e9
        ours, label = contend("sgdsim", case, 3), f"{case.problem}, d = {case.dim}"
        rows.append([label, f"{ours['warm'] / work:.2f}"])
        firsts.append([label, f"{ours['first']:.1f}"])
        for peer, repeats in PEERS.items():
            theirs = contend(peer, case, repeats)
            check_agreement(case, peer, ours["answers"], theirs["answers"])
            ratios[peer].append(theirs["warm"] / ours["warm"])
            rows[-1].append(f"{theirs['warm'] / work:.2f} ({ratios[peer][-1]:.1f}x)")
            firsts[-1].append(f"{theirs['first']:.1f}")
    rows.append(["geometric mean", "", *(f"{geometric_mean(r):.1f}x" for r in ratios.values())])
    header = ["4,096 chains", "sgdsim", *PEERS]
    print(Table("Warm: nanoseconds of wall time per coordinate-step", header, rows).text())
    print()
    print(Table("First call: seconds, with imports and compilation", header, firsts).text())
