"""Which columns of a table are the label, which are features, and which are left out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sgdsim.checks import Floats
from sgdsim.data import identifiers, layout, words
from sgdsim.data.records import Column, Records, Role
from sgdsim.errors import InputError


class Sheet(NamedTuple):
    """A table as it was read. Its columns are known by their places, from 0."""

    names: list[str]
    """Empty without a header."""
    width: int
    numeric: list[int]
    numbers: Floats
    """The columns in ``numeric``."""
    worded: dict[int, NDArray[Any]]
    ignored: set[int]
    lines: NDArray[Any] | None = None

    def column(self, place: int) -> Column:
        """The column at a place."""
        return Column(place, self.names[place] if self.names else "", self.worded.get(place))


def roles_in_test_file(training: tuple[Role, ...], kept: list[int]) -> dict[int, Role]:
    """The training file's roles, by place in a test file, which may lack the unused columns."""
    for roles in (training, [role for role in training if role.use != "unused"]):
        if len(roles) == len(kept):
            return dict(zip(kept, roles, strict=True))
    raise InputError(
        f"it has {len(kept)} columns, but the training file has {len(training)}. Give both the "
        "same columns."
    )


def records_of(sheet: Sheet, options: layout.Options, roles: dict[int, Role] | None) -> Records:
    """The labelled rows of a table. A test file comes with the ``roles`` of its columns."""
    found = dict(zip(sheet.numeric, sheet.numbers.T, strict=True)) | sheet.worded
    found = dict(sorted(found.items()))
    covertype, guessed = not sheet.worded and layout.is_covertype(sheet.numbers), False
    if roles is None:
        roles, guessed = _roles(sheet, found, options, covertype)
    (label,) = (i for i, role in roles.items() if role.use == "label")
    features = [i for i, role in roles.items() if role.use == "feature"]
    unused = sheet.ignored | (roles.keys() - {label, *features})
    return Records(
        sheet.numbers.compress(np.isin(sheet.numeric, features), axis=1),
        found[label].copy(),
        sheet.lines,
        columns=tuple(map(sheet.column, features)),
        label=sheet.column(label)._replace(words=None),
        guessed=guessed,
        left_out=tuple(sheet.column(i).title for i in sorted(unused)),
        roles=tuple(roles.values()),
        positive=2.0 if covertype and label == max(found) else None,
    )


def _roles(
    sheet: Sheet, found: dict[int, NDArray[Any]], options: layout.Options, covertype: bool
) -> tuple[dict[int, Role], bool]:
    """The role of each column, and whether the label was chosen by its values."""
    wanted = layout.columns_of("keep", options.keep, sheet.names, sheet.width)
    doubted = [i for i in found if i not in wanted]
    unused = {i for i in doubted if identifiers.is_identifier(sheet.column(i), found[i])}
    if options.label is not None:
        label: int | None = layout.column_of("label", options.label, sheet.names, sheet.width)
    else:
        label = max(found) if covertype else layout.named_label(found, sheet.names)
    guessed = label is None
    if label is None:
        label = layout.guessed_label({i: found[i] for i in found if i not in unused})
    if label not in found:
        raise InputError(f"column {label + 1} is the label, but is ignored or is an index.")
    if options.missing:  # such a column has no mean, and would cost every row
        unused |= {i for i in found if words.absent(found[i]).all()}
    features = found.keys() - unused - {label}
    if not features:
        raise InputError(
            "it has no feature besides identifiers and empty columns. If one of those is a "
            f"feature, name it, as in keep={min(unused - {label}) + 1}."
        )
    if len(features) > 1:
        for i in sorted(features - wanted):
            identifiers.refuse_counter(sheet.column(i), found[i], found[label])
    uses = dict.fromkeys(found, "unused") | dict.fromkeys(features, "feature") | {label: "label"}
    return {i: Role(use, i in sheet.worded) for i, use in uses.items()}, guessed
