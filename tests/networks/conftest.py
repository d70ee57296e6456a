import numpy as np
import pytest

import sgdsim


@pytest.fixture(scope="session")
def images():
    """Noise whose brightness tells the class."""
    random = np.random.default_rng(0)

    def some(count):
        labels = np.arange(count, dtype=np.int32) % 3
        pixels = random.integers(0, 128, (count, 32, 32, 3)) + 60 * labels[:, None, None, None]
        return pixels.astype(np.uint8), labels

    return sgdsim.data.Images(*some(32), *some(11))


@pytest.fixture(scope="session")
def train(images):
    """Twelve steps of the smallest network. One shape, so that the tests share a compilation."""

    def train(rules="hand_set", **options):
        small = {"model": "resnet8", "epochs": 3, "batch_size": 8, "keep_weights": True}
        return sgdsim.train(images, rules, **small | {"progress": False} | options)

    return train
