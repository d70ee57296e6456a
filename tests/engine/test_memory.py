import subprocess
import sys

import pytest

from sgdsim.engine import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")


@pytest.mark.parametrize(
    ("kind", "controller", "limit", "usage", "unlimited", "cached"),
    [
        ("cgroup2", "", "max", "current", "max", "inactive_file"),
        ("cgroup", "memory", "limit_in_bytes", "usage_in_bytes", 2**63, "total_inactive_file"),
    ],
)
@pytest.mark.parametrize("root", ["/", "/slurm"])
def test_a_limit_on_an_enclosing_cgroup_counts(
    tmp_path, monkeypatch, root, kind, controller, limit, usage, unlimited, cached
):
    (tmp_path / "cgroup").write_text(f"0:{controller}:/slurm/job/step\n")
    (tmp_path / "mountinfo").write_text(f"4 3 0:9 {root} {tmp_path}/fs rw - {kind} cgroup rw\n")
    job = tmp_path / "fs" / ("slurm/job" if root == "/" else "job")
    for folder, most in ((job / "step", unlimited), (job, 9000)):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"memory.{limit}").write_text(f"{most}\n")
        (folder / f"memory.{usage}").write_text("5000\n")
        (folder / "memory.stat").write_text(f"anon 3000\n{cached} 2000\n")
    monkeypatch.setattr(memory, "_OWN", tmp_path)
    assert memory.available()[0] == 6000


@pytest.mark.parametrize("flag", ["-v", "-d"])
def test_a_ulimit_counts(flag):
    code = "from sgdsim.engine import memory; print(*memory.available())"
    line = ["bash", "-c", f'ulimit {flag} 200000; "$0" -c "$1"', sys.executable, code]
    free, name = subprocess.check_output(line, text=True).split(maxsplit=1)
    assert 0 < int(free) < 200_000 * 1024 and f"ulimit {flag}" in name
