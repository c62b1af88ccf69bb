# SPDX-License-Identifier: MIT
"""MSCCL++'s own plans, from the folder that MSCCLPP_TEST_PLANS names, against the verdicts in its INDEX.tsv."""

import csv
import json
import os
import random
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from plan_mutations import edited, operands_of, places_in
from plan_notation import load
from plan_oracle import find_fault

import mscclpp

FOLDER = os.environ.get("MSCCLPP_TEST_PLANS")
pytestmark = pytest.mark.skipif(not FOLDER, reason="MSCCLPP_TEST_PLANS names no folder of plans")


def index():
    lines = (Path(FOLDER) / "INDEX.tsv").read_text().splitlines()
    return list(csv.DictReader(lines, delimiter="\t"))


def listed_kinds(row):
    words = {"deadlock": row["outcome_round_robin"], "race": row["hazard"], "weak ordering": row["hazard"]}
    return {kind.replace(" ", "_") for kind, column in words.items() if kind in column}


def test_every_verdict_is_that_of_the_index():
    found, listed = {}, {}
    for row in index():
        plan = mscclpp.ExecutionPlan(Path(FOLDER) / row["file"])
        assert (plan.collective, plan.ranks) == (row["collective"], int(row["ranks"]))
        found[row["file"]], listed[row["file"]] = {finding.kind for finding in plan.verify()}, listed_kinds(row)
    assert found == listed


def test_every_plan_is_drawn():
    for row in index():
        path = Path(FOLDER) / row["file"]
        lanes = ET.fromstring(mscclpp.ExecutionPlan(path).to_svg()).findall("*[@class='lane']")
        assert len(lanes) == sum(len(gpu["threadblocks"]) for gpu in json.loads(path.read_text())["gpus"])


def test_a_removed_wait_or_a_shifted_index_is_caught():
    def shift(operations, position):
        operand = operands_of(operations[position])[-1]
        operand["index"] += -1 if operand["index"] else 1

    chance, verdicts = random.Random(0), []
    for row in index():
        if row["outcome_round_robin"] != "correct" or row["hazard"] != "-" or int(row["bytes"]) > 40_000:
            continue
        plan = json.loads((Path(FOLDER) / row["file"]).read_text())
        waits = list(places_in(plan, lambda each: each["name"] in ("wait", "rlxwait", "sem_acquire", "barrier")))
        moves = list(places_in(plan, operands_of))
        for edit, places in ((list.pop, waits), (shift, moves)):
            for place in chance.sample(places, min(len(places), 3)):
                if mutant := edited(plan, edit, *place):
                    found = any(finding.is_error for finding in load(mutant).verify())
                    # A few operations are redundant, such as an upkt of what is in place already.
                    assert found or (edit is shift and find_fault(mutant, 80, seed=0) is None), (row["file"], place)
                    verdicts.append(found)
    assert sum(verdicts) > max(100, 0.95 * len(verdicts))
