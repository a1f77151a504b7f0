"""Plant faults in the gateware, one at a time, and see that a test of ``make test`` catches each.

    python scripts/plant_faults.py [WORD...]

With words, only the faults whose names hold one of them. The work is done in a copy.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from faults import FAULTS, Fault

ROOT = Path(__file__).parent.parent
TESTS_FAILED = 1  # pytest's exit status


def run_tests(folder: Path, tests: str) -> int:
    file, _, words = tests.partition(" ")
    command = [sys.executable, "-m", "pytest", "-x", f"tests/{file}", "-k", words]
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    # A fault that Amaranth refuses, or that breaks an import, would prove nothing.
    if done.returncode == TESTS_FAILED and not any(
        sign in done.stdout for sign in ("AssertionError", "StreamError", "E       assert")
    ):
        raise SystemExit(f"{tests} failed, but not by a check:\n{done.stdout}")
    return done.returncode


def is_caught(fault: Fault, folder: Path) -> bool:
    path = folder / "kyberhdl" / fault.file
    sound = path.read_text(encoding="utf-8")
    path.write_text(sound.replace(fault.right, fault.wrong), encoding="utf-8")
    try:
        return run_tests(folder, fault.tests) == TESTS_FAILED
    finally:
        path.write_text(sound, encoding="utf-8")


def main(words: list[str]) -> int:
    faults = [each for each in FAULTS if not words or any(word in each.name for word in words)]
    caught = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("kyberhdl", "tests", "docs", "examples"):
            shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("*.pyc"))
        shutil.copy(ROOT / "pyproject.toml", folder)
        for fault in faults:
            found = is_caught(fault, folder)
            caught += found
            print(f"{'caught' if found else 'SURVIVED'}: {fault.name} ({fault.tests})", flush=True)
    print(f"{caught} of {len(faults)} faults were caught")
    return 0 if faults and caught == len(faults) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
