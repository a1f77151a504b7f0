"""Plant faults in the package, one at a time, and see that a test catches each.

    python scripts/plant_faults.py [WORD...]

With words, only the faults whose names or files hold one of them. The work is done in a copy.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from faults import FAULTS, Fault

ROOT = Path(__file__).parent.parent
_HANG = 1800  # seconds, after which a test is stopped: that is no catch
_LEFT_OUT = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info")
# How pytest reports a check that failed, or a core that gave a bad status. A fault that Amaranth or
# the C compiler refuses, or that breaks an import, would prove nothing.
_BY_A_CHECK = r": (assert|AssertionError|Failed: DID NOT RAISE|\S*(Stream|SelfTest|KEM)Error)"
_REFUSED = r"(?m)^\S+\.(c|h|cc|cpp):\d+:\d+: (fatal )?error|SyntaxError"


def run_tests(tests: str, slow: bool, folder: Path) -> subprocess.CompletedProcess[str]:
    file, _, words = tests.partition(" ")
    command = [sys.executable, "-m", "pytest", "-x", "--tb=line", f"tests/{file}", "-k", words]
    command += ["-m", "slow"] * slow
    command += ["-o", f"faulthandler_timeout={_HANG}", "-o", "faulthandler_exit_on_timeout=true"]
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace"
    )


@cache
def trouble_without_a_fault(tests: str, slow: bool, folder: Path) -> str | None:
    """Tests that fail anyway, or that do not run, can catch nothing."""
    done = run_tests(tests, slow, folder)
    return None if done.returncode == 0 and re.search(r"\d+ passed", done.stdout) else done.stdout


def verdict(fault: Fault, folder: Path) -> str:
    path = folder / "kyberhdl" / fault.file
    sound = path.read_bytes()
    if sound.count(fault.right.encode()) != 1:
        return f"NOT TESTED: {fault.file} does not have its place exactly once"
    if (trouble := trouble_without_a_fault(fault.tests, fault.slow, folder)) is not None:
        return f"NOT TESTED: its tests do not pass with no fault planted\n{trouble}"
    path.write_bytes(sound.replace(fault.right.encode(), fault.wrong.encode()))
    done = run_tests(fault.tests, fault.slow, folder)
    path.write_bytes(sound)
    if done.returncode == 0:
        return "SURVIVED"
    if re.search(_BY_A_CHECK, done.stdout) and not re.search(_REFUSED, done.stdout):
        return "caught"
    return f"NOT TESTED: no check failed, but something else did\n{done.stdout}"


def main(words: list[str]) -> int:
    faults = [f for f in FAULTS if not words or any(w in f.name or w in f.file for w in words)]
    caught = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("kyberhdl", "tests", "docs", "examples", "scripts"):
            shutil.copytree(ROOT / part, folder / part, ignore=_LEFT_OUT)
        for part in ("pyproject.toml", "README.md", "CHANGELOG.md", "CONTRIBUTING.md"):
            shutil.copy(ROOT / part, folder)
        for fault in faults:
            found = verdict(fault, folder)
            caught += found == "caught"
            print(f"{fault.name} ({fault.tests}): {found}", flush=True)
    print(f"{caught} of {len(faults)} faults were caught")
    return 0 if faults and caught == len(faults) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
