"""One coding for the labels of a training file and its test file."""

from typing import Any

import numpy as np

from sgdsim.checks import Floats
from sgdsim.data import cells, words
from sgdsim.data.records import Records
from sgdsim.errors import InputError

_CODINGS = ([-1, 1], [0, 1], [1, 2])
_SHOWN = 8


def coded(files: list[Records], positive: Any, binary: bool) -> tuple[list[Floats], Any]:
    """Each file's labels, and the class that became +1; None where numbers stay as they are."""
    train, kinds = files[0], [words.distinct(file.labels) for file in files]
    classes = kinds[0]
    positive = train.positive if positive is None else positive
    if positive is None and len(classes) != 2:
        if binary or any(file.labels.dtype == object for file in files):
            raise _not_two(train, classes)
        return [file.labels for file in files], None
    positive = classes[1] if positive is None else _among(positive, classes, train)
    _refuse_other_spellings(positive, classes, train)
    found = []
    for file, own in zip(files, kinds, strict=True):
        chosen = positive
        if own in _CODINGS and classes in _CODINGS:  # LIBSVM's pairs of files differ in this way
            chosen = own[classes.index(positive)]
        elif strange := set(own) - set(classes):
            row = next(i for i, label in enumerate(file.labels) if label in strange)
            raise InputError(
                f"{file.place(row)} has the label {_shown([file.labels[row]])}, but {train.path} "
                f"has only {_shown(classes)}. Label both files alike."
            )
        found.append(np.where(file.labels == chosen, 1.0, -1.0))
    return found, positive


def _among(positive: Any, classes: list[Any], train: Records) -> Any:
    text = words.canonical(str(positive))
    if train.labels.dtype == object:
        positive = text
    elif cells.is_number(text):
        positive = cells.value_of("positive", text)
    if positive not in classes:
        raise InputError(
            f"positive must be a label of {train.path}, which has {_shown(classes)}; got {text!r}."
        )
    return positive


def _refuse_other_spellings(positive: Any, classes: list[Any], train: Records) -> None:
    """Beside the class yes, a Yes would become -1."""
    if isinstance(positive, str):
        alike = (x for x in classes if words.folded(x) == words.folded(positive))
        for other in (x for x in alike if x != positive):
            raise InputError(
                f"{train.place(train.labels.tolist().index(other))} has the label {other!r}, and "
                f"others have {positive!r}. Spell each class in one way."
            )


def _not_two(train: Records, classes: list[Any]) -> InputError:
    if len(classes) == 1:
        return InputError(
            f"{train.path}: every row has the label {_shown(classes)}, but two classes are "
            "needed. Check the label column."
        )
    # The rarest class is the likeliest slip.
    _, firsts, counts = np.unique(train.labels, return_index=True, return_counts=True)
    row = firsts[counts == counts.min()].max()
    numeric = ", or loss='squared' for a regression" if train.labels.dtype != object else ""
    return InputError(
        f"{train.place(row)} has the label {_shown([train.labels[row]])}, one of {len(classes):,} "
        f"classes ({_shown(classes)}), but two are needed. Correct it, or set positive to one "
        f"class against the rest{numeric}."
    )


def _shown(classes: list[Any]) -> str:
    texts = [repr(x[:40]) if isinstance(x, str) else f"{x:g}" for x in classes[:_SHOWN]]
    return ", ".join(texts + ["..."] * (len(classes) > _SHOWN))
