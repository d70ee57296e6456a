"""Every rule against the path ratio, on the 24 problems that it was not tuned on.

``python -m benchmarks.held_out [MOMENTUM [FILE]]`` runs one momentum, and saves the result.
"""

import functools
import sys

import sgdsim
from sgdsim import diagnostics

PUBLISHED = ("pflug", "distance", "yaida", "sasa", "sasa_plus", "coupling", "split_sgd", "plateau")
RULES = {
    "path_ratio": "path_ratio",
    **{name: name for name in PUBLISHED},
    "distance_quarter": "distance_quarter",
    "path_ratio stepwise": functools.partial(diagnostics.path_ratio, stepwise=True),
    "step_decay": "step_decay",
}


def measure(momentum):
    options = {"chains": 16, "steps": 10**6, "baseline": "path_ratio", "false_alarms": False}
    return sgdsim.compare("held_out", RULES, momentum=momentum, **options)


def main():
    for momentum in (0.0, 0.9):
        print(measure(momentum), end="\n\n")


if __name__ == "__main__":
    result = measure(float(sys.argv[1]) if sys.argv[1:] else 0.0)
    if sys.argv[2:]:
        result.save(sys.argv[2])
    print(result)
