"""The settings of ``verify`` and of the studies."""

from dataclasses import dataclass, field

from sgdsim.config.optimizer import OptimizerConfig
from sgdsim.config.problem import DataConfig, ProblemConfig, RegionConfig


@dataclass(frozen=True, kw_only=True)
class VerifyConfig:
    """The settings of `sgdsim.claims.verify`."""

    claims: tuple[str, ...] = field(default=(), metadata={"positional": True})
    """The claims to check; by default all, or with matrices all that take them."""
    list: bool = False
    """Name the claims with their statements, and check none."""
    json: bool = False
    """Print a JSON list, with an object for each claim."""
    report: str | None = None
    """Also write report.html in this folder, with each claim's PNG, PDF and CSV."""
    seed: int | None = None
    """Any whole number from 0 up; 0 by default."""
    hessian: str | None = None
    """Your own H: a spectrum such as harmonic, numbers such as "1,0.3;0.3,0.5", or a file."""
    noise_cov: str | None = None
    """Your own C, likewise. Either matrix alone makes the other the identity."""
    dim: int | None = None
    """The dimension of a named spectrum; by default that of the other matrix, or 20."""


@dataclass(frozen=True, kw_only=True)
class OutputConfig:
    """Where the result goes."""

    json: bool = False
    """Print JSON in place of the table."""
    out: str | None = None
    """Also save the result to this netCDF file, such as result.nc."""
    plot: str | None = None
    """Also draw it in this file, such as result.png or result.pdf."""


@dataclass(frozen=True, kw_only=True)
class StudyConfig:
    """What every simulation takes."""

    chains: int = 64
    """How many independent chains to run. Counts may be typed as 1e6."""
    steps: int = 10_000
    """The steps measured on each chain."""
    seed: int = 0
    """Any whole number from 0 up."""
    start: str | None = None
    """The vector from which chains start. One number fills it."""
    precision: str = "auto"
    """Of the state: auto, float32 or float64."""
    problem: ProblemConfig = field(default_factory=ProblemConfig)
    data: DataConfig = field(default_factory=DataConfig)
    projection: RegionConfig = field(default_factory=RegionConfig)
    output: OutputConfig = field(default_factory=OutputConfig)


@dataclass(frozen=True, kw_only=True)
class SettledConfig(StudyConfig):
    """What the studies that begin at a stationary law take."""

    step_size: float | None = None
    """By default a stable one for the problem."""
    batch_size: int | None = None
    """How many samples a gradient averages; 1 by default."""
    burn_in: int | None = None
    """Steps before the measurement; chosen for you by default."""


@dataclass(frozen=True, kw_only=True)
class StationaryConfig(SettledConfig):
    """The settings of `sgdsim.stationary`."""

    chains: int = 4096
    steps: int = 1000
    momentum: float = 0.0
    """The heavy-ball coefficient."""
    statistics: tuple[str, ...] | None = None
    """Any of pflug-mean, pflug-variance, excess-risk and, with held-out rows, held-out-loss (the
    defaults); mean and covariance."""
    estimator: str = "auto"
    """For Pflug's mean: auto, rao-blackwell or raw."""
    relative_error: float | None = None
    """Double the steps until every interval is this close to its value, such as 0.01."""


@dataclass(frozen=True, kw_only=True)
class RestartConfig(SettledConfig):
    """The settings of `sgdsim.restart`."""

    chains: int = 100_000
    steps: int = 100
    previous_step_size: float | None = None
    """The step size before the restart; by default the same."""


@dataclass(frozen=True, kw_only=True)
class CurvesConfig(StudyConfig):
    """What the studies that record curves take."""

    averages: tuple[str, ...] | None = None
    """Any of polyak, tail, weighted and richardson-romberg, beside the last iterate."""
    tail_fraction: float | None = None
    """The share of the steps that the tail average covers; 0.5 by default."""
    records: int = 50
    """About how many log-spaced steps to record."""
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)


@dataclass(frozen=True, kw_only=True)
class SimulateConfig(CurvesConfig):
    """The settings of `sgdsim.simulate`."""

    step_size: float | None = None
    """The first step size; by default a stable one for the problem."""
    momentum: float | None = None
    """By default none for sgd, and 0.9 for momentum and nesterov."""
    batch_size: int | None = None
    """How many samples a gradient averages; 1 by default."""


@dataclass(frozen=True, kw_only=True)
class SweepConfig(CurvesConfig):
    """The settings of `sgdsim.sweep`."""

    step_size: tuple[float, ...] | None = None
    """First step sizes, such as 0.01,0.1; by default five, halving from a stable one."""
    momentum: tuple[float, ...] | None = None
    """Momentum coefficients, such as 0,0.5,0.9."""
    batch_size: tuple[int, ...] | None = None
    """Batch sizes, such as 1,4,16."""


@dataclass(frozen=True, kw_only=True)
class CompareConfig(StudyConfig):
    """The settings of `sgdsim.compare`."""

    chains: int = 32
    steps: int = 100_000
    """The gradient evaluations that each chain may spend."""
    rules: tuple[str, ...] | None = None
    """Names such as pflug,distance,path-ratio,step-decay, or file.py:name; by default 15 rules."""
    suite: str | None = None
    """In place of one problem: standard, tuning or held-out."""
    step_size: float | None = None
    """The first step size; by default a stable one for the problem."""
    momentum: float = 0.0
    """The heavy-ball coefficient."""
    batch_size: int | None = None
    """How many samples a gradient averages; 1 by default."""
    horizons: tuple[int, ...] | None = None
    """Earlier counts at which to score too; by default a hundredth and a tenth of the steps."""
    baseline: str | None = None
    """The rule that ratios divide by; step-decay if it runs, or else the first."""
    tail_fraction: float = 0.5
    """The share of the steps that the tail average covers."""
    skip_false_alarms: bool = False
    """Do not run the rules on a random walk, which saves a compilation."""
