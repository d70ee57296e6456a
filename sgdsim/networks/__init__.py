"""ResNets on CIFAR-10, trained under the library's schedules and diagnostics."""

from sgdsim.networks.presets import PRESETS, preset
from sgdsim.networks.resnets import ResNet, resnet
from sgdsim.networks.rules import RULES
from sgdsim.networks.training import train

__all__ = ["PRESETS", "RULES", "ResNet", "preset", "resnet", "train"]
