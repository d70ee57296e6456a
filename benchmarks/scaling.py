"""What ten times the steps, the chains or the dimension of a diagonal problem cost."""

from benchmarks.cases import Case
from benchmarks.contenders import with_sgdsim
from benchmarks.timing import warm
from sgdsim.results.tables import Table

BASES = [
    Case("quadratic", 20, 4096, 500),
    Case("quadratic", 100, 777, 500),
    Case("least squares", 3, 50, 100_000, study="simulate"),
    Case("logistic", 100, 100, 3000, study="simulate"),
]
SIZES = ("steps", "chains", "dim")


def seconds(case):
    run = with_sgdsim.prepare(case)
    return warm(lambda: run(0), repeats=2)[0]


def row(case):
    base = seconds(case)
    larger = (case._replace(**{size: 10 * getattr(case, size)}) for size in SIZES)
    return [str(case), f"{base:.3f}", *(f"{seconds(each) / base:.1f}x" for each in larger)]


def main():
    header = ["", "seconds", *(f"10x {size}" for size in SIZES)]
    print(Table("Warm wall times", header, [row(case) for case in BASES]).text())
