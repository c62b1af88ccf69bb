# SPDX-License-Identifier: MIT
"""docs/plans.md shows the examples' code, and what it prints."""

import re
import subprocess
import sys

from ranks import EXAMPLES

PAGE = (EXAMPLES.parents[1] / "docs/plans.md").read_text()
PROGRAM = (EXAMPLES / "plan_program.py").read_text()


def blocks(language):
    return [text for kind, text in re.findall(r"^```(\w*)\n(.*?)^```$", PAGE, re.M | re.S) if kind == language]


def verify(program, folder):
    def python(*arguments):
        return subprocess.run(
            [sys.executable, "-B", *arguments], cwd=folder, capture_output=True, text=True, timeout=60
        )

    (folder / "plan_program.py").write_text(program)
    (folder / "plan.json").write_text(python("plan_program.py").stdout)
    return python("-m", "mscclpp", "plan", "verify", "plan.json")


def test_the_page_has_all_of_the_examples_code():
    files = [PROGRAM, (EXAMPLES / "plan_torch.py").read_text()]
    assert "".join(blocks("python")).split() == "".join(text.split('"""')[2] for text in files).split()


def test_the_verifier_says_what_the_page_shows(tmp_path):
    verified, race = blocks("")
    result = verify(PROGRAM, tmp_path)
    assert (result.returncode, result.stdout) == (0, verified)
    result = verify(re.sub(r".*# Every result has arrived\.\n", "", PROGRAM), tmp_path)
    assert result.returncode == 1
    assert result.stdout.startswith(race)
