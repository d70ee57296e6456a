"""The ResNets transcribed into PyTorch's own layers, and a training loop as its users write one."""

import time

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Transcription(nn.Module):
    """The network that has these Flax variables."""

    def __init__(self, variables):
        super().__init__()
        params, statistics = variables["params"], variables["batch_stats"]
        self.layers = nn.ModuleDict(
            {name: layer(name, own | statistics.get(name, {})) for name, own in params.items()}
        )
        self.blocks = sorted(name[:-6] for name in params if name.endswith("_conv1"))

    def forward(self, x):
        layers, pre = self.layers, "head_norm" in self.layers
        x = layers["stem_conv"](x)
        x = x if pre else layers["stem_norm"](x).relu()
        for block in self.blocks:
            own = {k[len(block) + 1 :]: v for k, v in layers.items() if k.startswith(f"{block}_")}
            if pre:
                active = own["norm1"](x).relu()
                y = own["conv2"](own["norm2"](own["conv1"](active)).relu())
            else:
                y = own["norm2"](own["conv2"](own["norm1"](own["conv1"](x)).relu()))
            if "shortcut_conv" in own:
                x = (
                    own["shortcut_conv"](active)
                    if pre
                    else own["shortcut_norm"](own["shortcut_conv"](x))
                )
            elif x.shape != y.shape:
                x = functional.pad(
                    x[:, :, ::2, ::2], (0, 0, 0, 0, y.shape[1] // 4, y.shape[1] // 4)
                )
            x = x + y if pre else (x + y).relu()
        x = layers["head_norm"](x).relu() if pre else x
        return layers["head"](x.mean((2, 3)))


def layer(name, arrays):
    arrays = {key: torch.tensor(np.array(value)) for key, value in arrays.items()}
    if name == "head":
        made = nn.Linear(*arrays["kernel"].shape)
        state = {"weight": arrays["kernel"].T, "bias": arrays["bias"]}
    elif "kernel" in arrays:
        size, _, before, after = arrays["kernel"].shape
        stride = 2 if after == 2 * before else 1
        made = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
        state = {"weight": arrays["kernel"].permute(3, 2, 0, 1)}
    else:
        made = nn.BatchNorm2d(len(arrays["scale"]))
        names = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "var"}
        state = {theirs: arrays[ours] for theirs, ours in names.items()}
    made.load_state_dict(made.state_dict() | state)
    return made


def logits(variables, images, train):
    with torch.no_grad():
        return (
            Transcription(variables).train(train)(torch.tensor(images).permute(0, 3, 1, 2)).numpy()
        )


def images_per_second(variables, batch_size, steps):
    """With the batch ready in memory and not augmented, in PyTorch's faster layout."""
    network = Transcription(variables).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(network.parameters(), 0.01, momentum=0.9, weight_decay=5e-4)
    images = torch.randn(batch_size, 32, 32, 3).permute(0, 3, 1, 2)
    labels, times = torch.randint(10, (batch_size,)), []
    for _ in range(steps + 2):
        began = time.perf_counter()
        optimizer.zero_grad()
        functional.cross_entropy(network(images), labels).backward()
        optimizer.step()
        times.append(time.perf_counter() - began)
    return batch_size / np.median(times[2:])
