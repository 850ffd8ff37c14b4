import os
import subprocess
import sys

import numpy as np
import pytest

from pwaopt import ERMProblem, save
from pwaopt.files.atomic import replacing, write_text


@pytest.fixture
def old(tmp_path):
    (tmp_path / "model.json").write_text("old")
    return tmp_path / "model.json"


def test_ctrl_c_leaves_the_old_file_and_no_draft(old):
    def interrupted():
        with replacing(old) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]


def test_a_write_that_runs_out_of_room_leaves_the_old_file_and_names_it(old, monkeypatch):
    resource = pytest.importorskip("resource")
    # Under the limit, an import would leave a truncated .pyc behind.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    problem = ERMProblem(np.arange(1000), np.arange(1000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*model\.json"):
            save(problem, old)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]


def test_a_kill_leaves_the_old_file(old):
    script = (
        "import os, sys; from pwaopt.files.atomic import write_text;"
        "os.fsync = lambda _: os.kill(os.getpid(), 9); write_text(sys.argv[1], 'new')"
    )
    killed = subprocess.run([sys.executable, "-c", script, old])
    assert killed.returncode in (-9, 9)  # POSIX, Windows
    assert old.read_text() == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="links and permissions are POSIX's")
def test_a_link_and_permissions_outlive_a_write(old):
    old.chmod(0o600)
    (link := old.with_name("latest.json")).symlink_to(old)
    write_text(link, "new")
    assert link.is_symlink()
    assert (old.read_text(), os.stat(old).st_mode & 0o777) == ("new", 0o600)
