import json
import shlex
from types import SimpleNamespace

import pytest

from sgdsim.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(shlex.split(line))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def result(run):
    """The strict JSON of a command that succeeds."""

    def result(line):
        done = run(f"{line} --json")
        assert done.status == 0, done.err
        return json.loads(done.out, parse_constant=pytest.fail)

    return result


@pytest.fixture
def refusal(run):
    """The one line with which a command is refused."""

    def refusal(line):
        done = run(line)
        assert (done.status, done.out, done.err.count("\n")) == (2, "", 1), done
        return done.err

    return refusal
