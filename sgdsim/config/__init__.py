"""The typed settings behind the flags: plain frozen dataclasses, which import no JAX.

A field's name is its flag, and its docstring is the help. None means "not given", so that a
setting which would be ignored can be refused.
"""

from sgdsim.config.optimizer import OptimizerConfig, ScheduleConfig
from sgdsim.config.problem import DataConfig, ProblemConfig, RegionConfig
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

__all__ = [
    "CompareConfig",
    "CurvesConfig",
    "DataConfig",
    "OptimizerConfig",
    "OutputConfig",
    "ProblemConfig",
    "RegionConfig",
    "RestartConfig",
    "ScheduleConfig",
    "SettledConfig",
    "SimulateConfig",
    "StationaryConfig",
    "StudyConfig",
    "SweepConfig",
    "VerifyConfig",
]
