import subprocess
import sys

from tests.cli.shell import pwaopt


def test_help_imports_no_heavy_library():
    script = (
        "import sys; from pwaopt.cli.app import run; assert run(['--help']) == 0;"
        "print({'numba', 'pandas', 'pyomo', 'sklearn', 'matplotlib', 'scipy'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "solve" in printed
    assert printed.endswith("set()\n")


def test_mistakes_get_one_line(tmp_path):
    assert "--nonsense" in pwaopt("solve", "x.json", "--nonsense").error
    assert "No such file" in pwaopt("solve", tmp_path / "[red]absent.json").error
    assert "does not exist" in pwaopt("solve", "x.json", "--out", tmp_path / "a" / "b").error
