import jax
import numpy as np
import pytest

from sgdsim import InputError
from sgdsim.networks import batches


def test_a_batch_is_cropped_flipped_and_standardised(images):
    pictures = batches.splits(images, None, 0, 0)["train"]
    step = jax.tree.map(lambda plan: plan[1], batches.epoch_of(0, 0, 32, 8, True))
    with jax.numpy_rank_promotion("allow"):
        found, labels = jax.jit(batches.batch)(pictures, step)
    pixels = pictures.images.astype(float)
    scaled = (pixels - pixels.mean((0, 1, 2))) / pixels.std((0, 1, 2))
    for image, row, (top, left), flip in zip(found, *step, strict=True):
        crop = np.pad(scaled[row], ((4, 4), (4, 4), (0, 0)))[top : top + 32, left : left + 32]
        np.testing.assert_allclose(image, crop[:, ::-1] if flip else crop, atol=1e-5)
    np.testing.assert_array_equal(labels, pictures.labels[step.rows])


def test_an_epoch_takes_no_image_twice_and_every_shift():
    epoch = batches.epoch_of(5, 0, 1003, 10, True)
    assert len(set(epoch.rows.ravel())) == 1000
    assert set(epoch.corners.ravel()) == set(range(9))
    assert abs(epoch.flips.mean() - 0.5) < 4.5 * 0.5 / np.sqrt(1000)
    for seed, number in ((5, 1), (6, 0)):
        assert (batches.epoch_of(seed, number, 1003, 10, True).rows != epoch.rows).any()
    plain = batches.epoch_of(5, 0, 1003, 10, False)
    assert set(plain.corners.ravel()) == {4} and not plain.flips.any()


def test_validation_images_are_apart_from_the_training_and_its_moments(images):
    sets = batches.splits(images, 20, 0.25, 1)
    train, held = ({image.tobytes() for image in sets[k].images} for k in ("train", "validation"))
    assert (len(train), len(held), len(train & held)) == (15, 5, 0)
    np.testing.assert_allclose(sets["test"].mean, sets["train"].images.mean((0, 1, 2)), 1e-6)


def test_arrays_of_another_kind_are_refused(images):
    with pytest.raises(InputError, match="train_images must be uint8"):
        batches.splits(images._replace(train_images=images.train_images / 255), None, 0, 0)
    with pytest.raises(InputError, match="test_labels must hold a class"):
        batches.splits(images._replace(test_labels=images.test_labels + 9), None, 0, 0)
