"""The table of commands. A new one is a config class, a function that runs it, and a row here."""

from typing import NamedTuple

from sgdsim import config
from sgdsim.errors import InputError


class Command(NamedTuple):
    """A command, described without importing what runs it."""

    name: str
    config: type
    runner: str
    """``module:function``. If the config has an ``output``, this is a recipe, which takes the
    config and returns a result. Any other takes stdout too, and returns the exit status."""
    summary: str
    example: str


COMMANDS = (
    Command(
        "verify",
        config.VerifyConfig,
        "sgdsim.cli.verify:verify",
        "Check the theorems against simulation.",
        "pflug-mean coin-toss --hessian 1,0.5",
    ),
    Command(
        "reproduce",
        config.ReproduceConfig,
        "sgdsim.cli.reproduce:reproduce",
        "Draw the figures of both talks, with an HTML report.",
        "pflug coin-toss --out figures",
    ),
    Command(
        "stationary",
        config.StationaryConfig,
        "sgdsim.recipes.studies:stationary",
        "Estimate Pflug's statistic and the risk at a constant step size.",
        "--hessian harmonic --dim 20 --step-size 0.1 --chains 1e4",
    ),
    Command(
        "restart",
        config.RestartConfig,
        "sgdsim.recipes.studies:restart",
        "Follow Pflug's statistic after a change of step size.",
        "--hessian 1,0.5 --previous-step-size 0.4 --step-size 0.1",
    ),
    Command(
        "simulate",
        config.SimulateConfig,
        "sgdsim.recipes.studies:simulate",
        "Record the risk along a run, under any schedule and optimizer.",
        "--problem least-squares --start 1 --schedule step-decay",
    ),
    Command(
        "sweep",
        config.SweepConfig,
        "sgdsim.recipes.studies:sweep",
        "Simulate a grid of step sizes, momenta and batch sizes.",
        "--problem logistic --step-size 0.01,0.1,1 --batch-size 1,8",
    ),
    Command(
        "compare",
        config.CompareConfig,
        "sgdsim.recipes.compare:compare",
        "Score step-size rules at equal cost, on the same samples.",
        "--problem logistic --rules pflug,distance,path-ratio,step-decay",
    ),
    Command(
        "train",
        config.TrainConfig,
        "sgdsim.recipes.training:train",
        "Train a ResNet on CIFAR-10 under schedules and diagnostics.",
        "--model resnet8 --epochs 15 --rules hand-set,distance --checkpoint work",
    ),
    Command(
        "run",
        config.RunConfig,
        "sgdsim.cli.jobs:run",
        "Run a job file into a folder. The same command resumes.",
        "job.toml --out results",
    ),
    Command(
        "merge",
        config.MergeConfig,
        "sgdsim.cli.jobs:merge",
        "Join the shards of a job into one result.",
        "results",
    ),
    Command(
        "sbatch",
        config.SbatchConfig,
        "sgdsim.cli.jobs:sbatch",
        "Print the SLURM script of a job, which requeues when pre-empted.",
        "job.toml --out results --shards 8 --gpus 1",
    ),
    Command(
        "example",
        config.ExampleConfig,
        "sgdsim.cli.saved:example",
        "List the example job files, or print one.",
        "sweep",
    ),
    Command(
        "show",
        config.ShowConfig,
        "sgdsim.cli.saved:show",
        "Print a saved result as a table, JSON or CSV.",
        "results --csv",
    ),
    Command(
        "plot",
        config.PlotConfig,
        "sgdsim.cli.saved:plot",
        "Draw a saved result.",
        "results --out risk.png",
    ),
)


def named(name: str) -> Command:
    """The command that a user typed."""
    for command in COMMANDS:
        if command.name == name:
            return command
    names = ", ".join(command.name for command in COMMANDS)
    raise InputError(f"{name!r} is not a command. Begin with one of {names}.")


def overview() -> str:
    """The help of the program as a whole."""
    return "\n".join(
        [
            "usage: sgdsim COMMAND [FLAGS]\n",
            "A Monte Carlo simulator for SGD, with error bars and exact values beside them.\n",
            *(f"  {command.name:<12}{command.summary}" for command in COMMANDS),
            "\nExamples:",
            *(f"  sgdsim {command.name} {command.example}" for command in COMMANDS),
            "\nsgdsim COMMAND --help lists a command's flags, and sgdsim --version the version.",
        ]
    )
