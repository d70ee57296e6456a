"""The main work, through sgdsim's public calls with default settings, against every peer."""

from statistics import geometric_mean

from benchmarks.cases import Case
from benchmarks.contenders.with_sgdsim import with_burn_in
from benchmarks.timing import check_agreement, contend
from sgdsim.results.tables import Table

RULES = (
    "pflug",
    "distance",
    "distance_quarter",
    "yaida",
    "sasa",
    "sasa_plus",
    "path_ratio",
    "step_decay",
)
MANY = [
    Case(problem, dim, steps=steps, step_size=0.4 if problem == "logistic" and dim > 2 else 0.05)
    for problem in ("quadratic", "least squares", "logistic")
    for dim, steps in ((2, 5000), (20, 1000))
]
# Each group of cases, with its peers.
GROUPS = [
    (MANY, ("jax", "numba", "numpy")),
    ([Case("least squares", 20, chains, 10**6) for chains in (16, 1)], ("jax", "numba")),
    ([Case("covertype", 54, 512, 50_000, 0.01, "simulate")], ("jax", "numba", "sklearn")),
    ([Case("least squares", 20, 32, 50_000, 0.1, "compare", rules=RULES)], ("jax",)),
]
PEERS = ("jax", "numba", "numpy", "sklearn")


def rows_of(cases, peers):
    cases = [with_burn_in(case) for case in cases]
    ours = contend("sgdsim", cases, 3)
    ratios = {}
    for peer in peers:
        # scikit-learn's samples are stored, so it runs fewer chains.
        own = [case._replace(chains=32) if peer == "sklearn" else case for case in cases]
        theirs = contend(peer, own, 1 if peer == "numpy" else 2)
        for case, other, a, b in zip(cases, own, ours, theirs, strict=True):
            check_agreement(case, peer, a["answers"], b["answers"])
            ratios.setdefault(peer, []).append(b["warm"] / other.work / (a["warm"] / case.work))
    rows = [
        [str(case), f"{1e9 * own['warm'] / case.work:.2f}"]
        + [f"{ratios[peer][i]:.1f}x" if peer in peers else "" for peer in PEERS]
        for i, (case, own) in enumerate(zip(cases, ours, strict=True))
    ]
    if len(cases) > 2:
        rows.append(["geometric mean", "", *(f"{geometric_mean(r):.1f}x" for r in ratios.values())])
    return rows


def main():
    title = (
        "Warm: sgdsim's nanoseconds of wall time a coordinate-step, and each peer's time over it"
    )
    rows = [row for group in GROUPS for row in rows_of(*group)]
    print(Table(title, ["", "sgdsim", *PEERS], rows).text())
