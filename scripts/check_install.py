"""Installs each given requirement into a clean environment, and runs the README's example there.

python scripts/check_install.py dist/*.whl dist/*.tar.gz "git+file://$PWD"
"""

import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

README = Path(__file__).parents[1] / "README.md"


def check(requirement: str) -> None:
    example = "\n".join(
        re.findall(r"^```python\n(.*?)^```", README.read_text("utf-8"), re.M | re.S)
    )
    if Path(requirement).exists():
        requirement = str(Path(requirement).resolve())
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        # Isolated, so that nothing of the checkout is on the path.
        python = [str(Path(folder, "bin", "python")), "-I"]
        install = ["-m", "pip", "install", "--quiet", "--no-compile", requirement]
        for arguments in (install, ["-W", "error", "-c", example]):
            subprocess.run([*python, *arguments], cwd=folder, check=True)
    print(f"{requirement}: installs, and runs the README's example")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        check(argument)
