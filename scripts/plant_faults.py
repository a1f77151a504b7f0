"""Plant faults in the gateware, one at a time, and see that a test of ``make test`` catches each.

    python scripts/plant_faults.py [WORD...]

With words, only the faults whose names hold one of them. The work is done in a copy.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from faults import FAULTS, Fault

ROOT = Path(__file__).parent.parent


def verdict(fault: Fault, folder: Path) -> str:
    file, _, words = fault.tests.partition(" ")
    command = [sys.executable, "-m", "pytest", "-x", "--tb=line", f"tests/{file}", "-k", words]
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    path = folder / "kyberhdl" / fault.file
    sound = path.read_text(encoding="utf-8")
    path.write_text(sound.replace(fault.right, fault.wrong), encoding="utf-8")
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    path.write_text(sound, encoding="utf-8")
    if done.returncode == 0:
        return "SURVIVED"
    # A fault that Amaranth refuses, or that breaks an import, would prove nothing.
    by_a_check = re.search(r": (assert|AssertionError|\S*StreamError)", done.stdout)
    return "caught" if by_a_check else f"NOT TESTED\n{done.stdout}"


def main(words: list[str]) -> int:
    faults = [each for each in FAULTS if not words or any(word in each.name for word in words)]
    caught = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("kyberhdl", "tests", "docs", "examples"):
            shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("*.pyc"))
        shutil.copy(ROOT / "pyproject.toml", folder)
        for fault in faults:
            found = verdict(fault, folder)
            caught += found == "caught"
            print(f"{fault.name} ({fault.tests}): {found}", flush=True)
    print(f"{caught} of {len(faults)} faults were caught")
    return 0 if faults and caught == len(faults) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
