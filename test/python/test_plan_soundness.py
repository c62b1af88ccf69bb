# SPDX-License-Identifier: MIT
"""Seeded slips in good plans. What the verifier passes must hold thread by thread, and at every size."""

import collections
import copy
import random

import pytest
from plan_mutations import loads, operation_lists, slip
from plan_notation import GOOD_PLANS, load
from plan_oracle import THREADS, find_fault


def errors_in(plan):
    return [finding for finding in load(plan).verify() if finding.is_error or finding.kind == "incomplete"]


def mutants(count):
    for seed in range(count):
        chance = random.Random(seed)
        plan = copy.deepcopy(GOOD_PLANS[chance.choice(sorted(GOOD_PLANS))])
        if chance.random() < 0.4:
            plan |= {"collective": "test", "inplace": False}  # Without a contract, more slips are harmless.
        for _ in range(chance.randint(1, 3)):
            slip(plan, chance)
        lists = [
            each.get("channel_ids", each.get("semaphore_ids", [])) for ops in operation_lists(plan) for each in ops
        ]
        if loads(plan) and all(len(ids) <= THREADS for ids in lists):
            yield seed, plan


@pytest.mark.parametrize("name", GOOD_PLANS)
def test_the_oracle_passes_a_good_plan(name):
    assert find_fault(GOOD_PLANS[name], 80, seed=0) is None


def test_the_verifier_agrees_with_the_oracle():
    verdicts = collections.Counter()
    for seed, plan in mutants(400):
        fault = find_fault(plan, 112, seed) or find_fault(plan, 16, seed)
        errors = errors_in(plan)
        assert errors or not fault, f"seed {seed}: the verifier misses a {fault}"
        if all(finding.kind != "unmatched_signal" for finding in errors):  # Those need not lead to a fault.
            verdicts[bool(errors), bool(fault)] += 1
    assert min(verdicts[True, True], verdicts[False, False]) > 50
    assert verdicts[True, False] < verdicts[True, True] / 10  # Two orders of execution miss some races.


def test_the_examined_sizes_stand_for_the_others():
    passed = [(seed, plan) for seed, plan in mutants(150) if not errors_in(plan)]
    assert len(passed) > 20
    for seed, plan in passed:
        for size in load(plan).sizes[:24]:
            assert errors_in(plan | {"min_message_size": size, "max_message_size": size}) == [], f"seed {seed}"
