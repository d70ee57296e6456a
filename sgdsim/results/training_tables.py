"""The tables of a `Training`, one for each of its views."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sgdsim.results.estimates import Estimate
from sgdsim.results.tables import Table

if TYPE_CHECKING:
    from sgdsim.results.training import Training

SHARES = {"1/3": 1 / 3, "2/3": 2 / 3}
"""The lengths of the shortened runs."""
ONE_SEED = "One seed gives no error bar."


def curves(result: "Training") -> Table:
    """Where each rule ends."""
    first, *others = result.rules
    held = [name for name in ("validation", "test") if f"{name}_accuracy" in result]
    header = ["rule", "train loss", *(f"{name} accuracy, %" for name in held), "last step size"]
    rows = []
    for i, rule in enumerate(result.rules):
        sizes = result.arrays["step_size"].values[i, -1]
        ends = dict.fromkeys(f"{end:.2g}" for end in (sizes.min(), sizes.max()))
        row = [rule, _cell(result["train_loss"], (i, -1), unit=1, digits=3)]
        row += [_cell(result[f"{name}_accuracy"], (i, -1)) for name in held]
        row += [" to ".join(ends).replace("nan", "-")]
        if others:
            row.append(_cell(result.difference(rule, first), (), "+") if i else "")
        rows.append(row)
    if others:
        header.append(f"test accuracy less {first}'s")
    return _table(result, header, rows)


def schedules(result: "Training") -> Table:
    """Each family at its best."""
    header = ["best of each family, on validation", "tried", "validation accuracy, %"]
    rows = []
    for family, members in result.families.items():
        best = result.best(family)
        scores = (result[f"{name}_accuracy"] for name in ("validation", "test"))
        rows.append(
            [best, str(len(members)), *(_cell(e, (result.place(best), -1)) for e in scores)]
        )
    return _table(result, [*header, "test accuracy, %"], rows)


def averages(result: "Training") -> Table:
    """Suffix averages of each family's best."""
    tails, accuracy = result.arrays["tail"].values, result["tail_test_accuracy"]
    header = ["test accuracy, %", "last iterate", *(f"last {n}" for n in tails[1:])]
    rows = [
        [rule, *(_cell(accuracy, (result.place(rule), k)) for k in range(len(tails)))]
        for rule in shown(result)
    ]
    note = "Weights are averaged over that many last epochs. All get batch statistics anew."
    return _table(result, header, rows, [note])


def shortened(result: "Training") -> Table:
    """What a search would have picked, had it stopped early."""
    header = [
        "stopped at",
        "picks",
        "its final rank",
        "its final test accuracy, %",
        "Kendall's tau",
    ]
    rows = []
    for name, share in (SHARES | {"the end": 1.0}).items():
        best = result.best(share=share)
        i = result.place(best)
        rank = f"{ranks(result, 1.0)[i]} of {len(result.rules)}"
        then, now = (np.sign(v - v[:, None]) for v in map(result.validated, (share, 1.0)))
        pairs = np.sqrt(np.sum(then**2) * np.sum(now**2))
        tau = f"{np.sum(then * now) / pairs:.2f}" if pairs else "-"
        rows.append([name, best, rank, _cell(result["test_accuracy"], (i, -1)), tau])
    return _table(result, header, rows, ["Tau compares the validation rankings, then and finally."])


def ranks(result: "Training", share: float) -> Any:
    """Each rule's place on validation after that share of the run, from 1. Ties share the best."""
    accuracy = result.validated(share)
    return 1 + np.sum(accuracy > accuracy[:, None], axis=1)


def shown(result: "Training") -> list[str]:
    """Each family's best, or every rule if there is nothing to choose on."""
    chooses = "validation_accuracy" in result
    return [result.best(family) for family in result.families] if chooses else result.rules


def _cell(estimate: Estimate, at: Any, sign: str = "", unit: float = 100, digits: int = 2) -> str:
    value, stderr = unit * estimate.value[at], unit * estimate.stderr[at]
    error = f" ± {stderr:.{digits}f}" if np.isfinite(stderr) else ""
    return f"{value:{sign}.{digits}f}{error}" if np.isfinite(value) else "diverged"


def _table(result: "Training", header: list[str], rows: Any, notes: Sequence[str] = ()) -> Table:
    error = "± is the standard error over the seeds." if result.settings["seeds"] > 1 else ONE_SEED
    return Table(result.title(), header, rows, [*notes, error])
