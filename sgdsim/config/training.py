"""The settings of `sgdsim train`."""

from dataclasses import dataclass, field

from sgdsim.config.optimizer import ScheduleConfig
from sgdsim.config.studies import OutputConfig


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """The settings of `sgdsim.train`. Any that is given replaces the preset's."""

    data: str = "cifar10"
    """cifar10, which is downloaded once, or a folder or an archive that holds it."""
    preset: str | None = None
    """An experiment of the two works: cuts, schedules, averages or shortened."""
    size: str | None = None
    """Of the preset: laptop (the default), or full for a GPU."""
    model: str | None = None
    """resnet18, or resnet8, resnet20 (the default), resnet44, ..., perhaps after preact-."""
    rules: tuple[str, ...] | None = None
    """Names such as hand-set (the default), constant, cosine, distance, distance-per-layer and
    path-ratio, or file.py:name. With --schedule, they replace a preset's."""
    epochs: int | None = None
    """Passes over the training images; 20 by default."""
    batch_size: int | None = None
    """Images in a step, divided among the local devices; 128 by default."""
    step_size: float | None = None
    """The first step size; 0.1 by default."""
    momentum: float | None = None
    """0.9 by default."""
    nesterov: bool = False
    """Use Nesterov's momentum in place of the heavy ball."""
    no_nesterov: bool = False
    """Use the heavy ball, where a preset has Nesterov's momentum."""
    weight_decay: float | None = None
    """5e-4 by default."""
    patience: int | None = None
    """The steps that a diagnostic waits; by default it grows with the run, up to 1,000."""
    cut_factor: float | None = None
    """What a hand-set or a diagnostic's cut multiplies the step size by; 0.1 by default."""
    cut_at: tuple[float, ...] | None = None
    """The shares of the run after which hand-set cuts; 0.5,0.75 by default."""
    no_augment: bool = False
    """Neither shift nor flip the training images."""
    images: int | None = None
    """Use only this many of the training images."""
    validation_fraction: float | None = None
    """The share of those to hold out, such as 0.1."""
    data_seed: int | None = None
    """The seed that chooses both."""
    tail_fractions: tuple[float, ...] | None = None
    """Also score the mean weights over these last shares of the run, such as 0.1,0.5."""
    seed: int = 0
    """The first run's."""
    seeds: int = 1
    """How many runs of each rule."""
    precision: str = "auto"
    """Of the activations: float32, bfloat16, or auto for the second on an accelerator."""
    devices: int | None = None
    """How many local devices may share a batch; by default as many as each get 256 images."""
    keep_weights: bool = False
    """Keep each run's last weights in the result."""
    checkpoint: str | None = None
    """A folder in which to save the work. The same command resumes from it."""
    checkpoint_seconds: float | None = None
    """The interval between checkpoints; 300 by default."""
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    output: OutputConfig = field(default_factory=OutputConfig)
