"""The typed settings behind the flags: plain frozen dataclasses, which import no JAX.

A field's name is its flag, and its docstring is the help. None means "not given", so that a
setting which would be ignored can be refused.
"""

from sgdsim.config.jobs import (
    ExampleConfig,
    MergeConfig,
    PlotConfig,
    RunConfig,
    SbatchConfig,
    ShowConfig,
)
from sgdsim.config.optimizer import OptimizerConfig, ScheduleConfig
from sgdsim.config.problem import ProblemConfig
from sgdsim.config.reproduce import ReproduceConfig
from sgdsim.config.studies import (
    CompareConfig,
    CurvesConfig,
    OutputConfig,
    RestartConfig,
    SettledConfig,
    SimulateConfig,
    StationaryConfig,
    StudyConfig,
    SweepConfig,
    VerifyConfig,
)
from sgdsim.config.training import TrainConfig

__all__ = [
    "CompareConfig",
    "CurvesConfig",
    "ExampleConfig",
    "MergeConfig",
    "OptimizerConfig",
    "OutputConfig",
    "PlotConfig",
    "ProblemConfig",
    "ReproduceConfig",
    "RestartConfig",
    "RunConfig",
    "SbatchConfig",
    "ScheduleConfig",
    "SettledConfig",
    "ShowConfig",
    "SimulateConfig",
    "StationaryConfig",
    "StudyConfig",
    "SweepConfig",
    "TrainConfig",
    "VerifyConfig",
]
