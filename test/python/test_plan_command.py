# SPDX-License-Identifier: MIT
"""`mscclpp plan verify` and `mscclpp plan show`, and the picture."""

import json
import os
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from plan_notation import GOOD_PLANS, MEET, load, write_plan

import mscclpp

COMMAND = Path(mscclpp.get_lib()).parent / "bin" / ("mscclpp" if mscclpp.backend() == "cuda" else "mscclpp-emu")
SVG = "{http://www.w3.org/2000/svg}"
RED = "#d00000"
RACY = write_plan("copy i0 > o0", "copy i1 > o0", ranks=5)
WEAK = write_plan(MEET + "; put i0 > {n}.o0; nop; rlxsignal m{n}; rlxwait m{p}")


@pytest.fixture
def run(tmp_path):
    def run(plan, *arguments):
        (tmp_path / "plan.json").write_text(json.dumps(plan))
        variables = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        return subprocess.run(
            [COMMAND, "plan", *arguments], cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=60
        )

    return run


def drawn(svg, kind):
    return ET.fromstring(svg).findall(f"*[@class='{kind}']")


def test_a_good_plan_is_verified(run):
    result = run(GOOD_PLANS["put"] | {"max_message_size": 4100}, "verify", "plan.json")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == "plan.json: allgather on 2 ranks, 0 to 4096 bytes in steps of 32: verified\n"


def test_an_error_gives_status_1_and_a_warning_0(run):
    racy, weak = run(RACY, "verify", "plan.json"), run(WEAK, "verify", "plan.json")
    assert (racy.returncode, racy.stdout.count("error: race: ")) == (1, 3)
    assert "... and 2 more" in racy.stdout
    assert racy.stdout.endswith(": 5 errors, 0 warnings\n")
    assert run(RACY, "verify", "plan.json", "--all").stdout.count("error: race: ") == 5
    assert (weak.returncode, weak.stdout.count("warning: weak ordering: ")) == (0, 2)


def test_json(run):
    result = run(RACY, "verify", "--json", "plan.json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], report["examined_sizes"], len(report["findings"])) == (1, False, [64], 5)
    finding = report["findings"][4]
    assert (finding["severity"], finding["kind"], finding["message_size"]) == ("error", "race", 64)
    assert [(place["rank"], place["block"], place["operation"]) for place in finding["places"]] == [
        (4, 0, 0),
        (4, 1, 0),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "subcommand is required"),
        ("verify", "file is required"),
        ("verify absent.json", "absent.json: cannot be read"),
        ("verify plan.json", "plan.json: $.inplace: expected true or false"),
        ("show plan.json -o plan.svg", "plan.json: $.inplace: expected true or false"),
        ("show plan.json -o ./plan.json", "would overwrite the plan"),
    ],
)
def test_bad_input_gives_status_2_and_one_line(run, arguments, message, tmp_path):
    result = run(RACY | {"inplace": 1}, *arguments.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
    assert os.listdir(tmp_path) == ["plan.json"]


def test_show_writes_to_the_output_or_a_file(run, tmp_path):
    printed = run(RACY, "show", "plan.json")
    assert (printed.returncode, printed.stdout) == (0, load(RACY).to_svg())
    assert run(RACY, "show", "plan.json", "-o", "plan.svg").stdout == ""
    assert (tmp_path / "plan.svg").read_text() == printed.stdout
    unwritable = run(RACY, "show", "plan.json", "-o", "absent/plan.svg")
    assert (unwritable.returncode, "absent/plan.svg: cannot be written" in unwritable.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("put", {"rank": 2, "lane": 2, "operation": 18, "signal": 2, "relaxed signal": 2, "write": 2, "read": 0}),
        ("groups", {"lane": 4, "barrier": 4, "read": 4, "write": 0}),
        ("packets", {"packets": 4, "write": 0, "signal": 0}),
        ("pipeline", {"signal": 6, "write": 2}),
    ],
)
def test_the_picture_has_lanes_and_arrows(name, counts):
    svg = load(GOOD_PLANS[name]).to_svg()
    assert {kind: len(drawn(svg, kind)) for kind in counts} == counts
    assert RED not in svg


def test_findings_outline_their_operations_in_red():
    def corners(groups):
        return [(box.get("x"), box.get("y")) for group in groups for box in group.iter(SVG + "rect")]

    svg = load(write_plan("nop; wait m{n}; signal m{p}")).to_svg()
    (finding,) = drawn(svg, "finding")
    waits = [group for group in drawn(svg, "operation") if group.findtext(SVG + "text") == "wait"]
    assert (finding.get("stroke"), corners([finding])) == (RED, corners(waits))
    assert "error: deadlock" in ET.fromstring(svg).findtext(f"{SVG}text[@fill='{RED}']")


def test_names_from_the_file_stay_text():
    words = '</text><a href="x">&amp;]]>{}é'
    plan = write_plan("copy i0 > o0", "copy i1 > o0", name=words + "\0\x9b\uffff")
    plan["gpus"][0]["threadblocks"][0]["ops"][0]["source"] = words
    root = ET.fromstring(load(plan).to_svg())
    assert not list(root.iter(SVG + "a"))
    assert root.findtext(SVG + "title") == words + "\\u0000\\u009b\\uffff"
    assert any(f"(copy at {words})" in text.text for text in root.iter(SVG + "text"))
