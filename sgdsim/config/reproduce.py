"""The settings of the command that draws the talks' figures."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class ReproduceConfig:
    """The settings of `sgdsim.figures.reproduce`."""

    figures: tuple[str, ...] = field(default=(), metadata={"positional": True})
    """The figures to draw; by default all. One that lacks its input is listed as not run."""
    list: bool = False
    """Name the figures, and draw none."""
    out: str | None = None
    """The folder for report.html and each figure's PNG, PDF and CSV; figures by default."""
    full: bool = False
    """Run more chains, or longer ones, in about 8 times the time."""
    seed: int | None = None
    """Any whole number from 0 up; 0 by default."""
    data: str | None = None
    """For the figures on Covertype: its file, or covertype to download it."""
    results: tuple[Path, ...] | None = None
    """For the figures on ResNets: files from sgdsim train, or folders of them."""
