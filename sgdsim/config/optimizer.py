"""The settings that make a schedule and an optimizer."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class ScheduleConfig:
    """A schedule starts from --step-size, and its horizon is the length of the run."""

    schedule: str | None = None
    """constant (the default), inverse-time, polynomial, exponential, step-decay, cosine,
    linear-decay, warmup-stable-decay, oracle-restarts or uniformly-convex-restarts."""
    factor: float | None = None
    """Of each cut in step-decay and the restarts; of the whole run in exponential."""
    stages: int | None = None
    """Of step-decay; log2(steps) by default."""
    final: float | None = None
    """The last step size of cosine or linear-decay; 0 by default."""
    offset: float | None = None
    """Of polynomial, step size / (offset + n^power); 0 by default."""
    power: float | None = None
    """Of polynomial; 0.5 by default."""
    warmup: float | None = None
    """The share of the run that warmup-stable-decay spends on the way up."""
    decay: float | None = None
    """The share that it spends on the way down."""
    strong_convexity: float | None = None
    """mu, for oracle-restarts and for inverse-time, min(1 / (mu n), step size)."""
    smoothness: float | None = None
    """L, for oracle-restarts."""
    noise_variance: float | None = None
    """The trace of the noise covariance, for both restart schedules."""
    distance: float | None = None
    """|theta_0 - theta*|^2, for oracle-restarts."""
    balance: float | None = None
    """The ratio of bias to variance at which the restart schedules cut; 1 by default."""


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig:
    """What takes the steps."""

    optimizer: str = "sgd"
    """sgd, momentum, nesterov, adam, or file.py:name for an optax optimizer or schedule."""
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
