"""Make the library's errors speak of flags, or of the keys of a job file."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterator

from sgdsim.errors import InputError

# Not inside a flag, a path, a quotation or a longer name.
_NAME = re.compile(r"""(?<![\w\-/\\.'"])([a-z]\w*)(?![\w\-/\\'"]|\.\w)(?:='?([\w.+-]*\w)'?)?""")
_FLAG = re.compile(r"""(?<![\w\-/\\.'"])--([a-z][a-z0-9-]*)""")


def flag(name: str) -> str:
    """The flag of a config field."""
    return "--" + name.replace("_", "-")


def as_flags(names: Collection[str]) -> contextlib.AbstractContextManager[None]:
    """Within this block, errors give these arguments as flags."""
    return renamed(**{name: name for name in names})


def as_keys(names: Collection[str]) -> contextlib.AbstractContextManager[None]:
    """Within this block, errors give the flags of these fields as a job file spells them."""

    def replace(match: re.Match[str]) -> str:
        key = match[1].replace("-", "_")
        return key if key in names else match[0]

    return _reworded(lambda message: _FLAG.sub(replace, message))


def renamed(**fields: str) -> contextlib.AbstractContextManager[None]:
    """Within this block, errors give each argument as the flag of another field."""

    def replace(match: re.Match[str]) -> str:
        name, value = match.groups()
        # Words such as "steps" and "noise" are also English, except as a message's subject.
        subject = not match.start() or re.search(r"(, but|set) $", match.string[: match.start()])
        subject = subject and re.match(r" (is|must|has '|to|\()", match.string[match.end() :])
        if name not in fields or not ("_" in name or value or subject or name == "hessian"):
            return match[0]
        return flag(fields[name]) + (f" {value}" if value else "")

    def reword(message: str) -> str:
        ours, *theirs = message.partition(" failed with ")  # then comes a user's own exception
        return _NAME.sub(replace, ours) + "".join(theirs)

    return _reworded(reword)


def about(name: str) -> contextlib.AbstractContextManager[None]:
    """Within this block, errors begin with a flag."""
    return within(flag(name))


def within(place: str) -> contextlib.AbstractContextManager[None]:
    """Within this block, errors begin with a place, such as a file."""
    return _reworded(lambda message: f"{place}: {message}")


@contextlib.contextmanager
def _reworded(reword: Callable[[str], str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(reword(str(error))) from None
