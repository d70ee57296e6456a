"""The command that draws the talks' figures."""

import collections
from typing import TextIO

from sgdsim.cli import process
from sgdsim.config import ReproduceConfig
from sgdsim.figures import FIGURES
from sgdsim.figures.core import Figure
from sgdsim.figures.reproduction import FOLDER, Reproduction
from sgdsim.recipes import arguments
from sgdsim.report.entry import FAILS, NOT_RUN

_NAME_WIDTH = max(map(len, FIGURES)) + 2


def reproduce(flags: ReproduceConfig, stdout: TextIO) -> int:
    """``sgdsim reproduce``, whose status is 1 if a synthetic figure contradicts its statement."""
    names = [arguments.chosen("FIGURE", name, FIGURES) for name in flags.figures]
    if flags.list:
        arguments.refuse_unused(
            sorted(arguments.given(flags).keys() - {"figures", "list"}), (), "--list"
        )
        for name in names or FIGURES:
            print(_listed(FIGURES[name]), file=stdout)
        return 0
    out, results = flags.out or FOLDER, flags.results or ()
    work = Reproduction(names, out, flags.full, flags.seed or 0, flags.data, results)
    verdicts: collections.Counter[str] = collections.Counter()
    for figure in work.figures:
        entry, files = work.make(figure)
        with process.writing:
            work.folder.add(entry, files)
        verdicts[entry.verdict] += 1
        how = entry.command.splitlines() if entry.verdict == NOT_RUN else []
        print(
            f"{figure.name:<{_NAME_WIDTH}}{entry.verdict}",
            *how,
            sep="\n    ",
            file=stdout,
            flush=True,
        )
    drawn = verdicts.total() - verdicts[NOT_RUN]
    print(f"\nDrew {drawn} of {verdicts.total()} figures. See {work.folder.page}", file=stdout)
    return int(FAILS in verdicts)


def _listed(figure: Figure) -> str:
    needs = " (needs --data)" if figure.needs_data else " (needs --results)" * bool(figure.saved)
    return f"{figure.name:<{_NAME_WIDTH}}{figure.title}{needs}"
