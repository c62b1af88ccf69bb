# SPDX-License-Identifier: MIT
"""The slips that a plan's author makes."""

import copy

from plan_notation import load

import mscclpp


def operation_lists(plan):
    blocks = [block["ops"] for gpu in plan["gpus"] for block in gpu["threadblocks"]]
    return blocks + [operation["ops"] for block in blocks for operation in block if "ops" in operation]


def operands_of(operation):
    return operation.get("src_buff", []) + operation.get("dst_buff", [])


def edited(plan, edit, number, position):
    """A copy in which edit(operations, position) has changed one list of operations, or None if that does not load."""
    plan = copy.deepcopy(plan)
    edit(operation_lists(plan)[number], position)
    return plan if loads(plan) else None


def loads(plan):
    try:
        load(plan)
    except mscclpp.Error:
        return False
    return True


def places_in(plan, wanted):
    for number, operations in enumerate(operation_lists(plan)):
        yield from ((number, position) for position, operation in enumerate(operations) if wanted(operation))


def slip(plan, random):
    """Changes the same place on one rank or on all: only the latter keeps signals matched."""
    gpus = plan["gpus"] if random.random() < 0.7 else [random.choice(plan["gpus"])]
    state = random.getstate()
    for gpu in gpus:
        random.setstate(state)
        lists = [each for each in operation_lists({"gpus": [gpu]}) if each]
        if lists:
            _slip_in(gpu, lists, random)
    if random.random() < 0.1:
        key = random.choice(["inplace", "use_double_scratch_buffer"])
        plan[key] = not plan.get(key)


def _slip_in(gpu, lists, random):
    operations = random.choice(lists)
    position = random.randrange(len(operations))
    operation, kind = operations[position], random.randrange(9)
    if kind == 0:
        del operations[position]
    elif kind == 1:
        operations[position:] = [
            each for each in operations[position:] if each["name"] != "nop" or random.random() < 0.5
        ]
    elif kind == 2:
        operations.insert(position + random.choice([-1, 1]), operations.pop(position))
    elif kind == 3:
        other = random.choice(lists)
        if other is not operation.get("ops"):
            other.insert(random.randint(0, len(other)), operations.pop(position))
    elif kind == 4:
        operations.insert(random.randint(position, len(operations)), copy.deepcopy(operation))
    elif kind == 5 and operands_of(operation):
        random.choice(operands_of(operation))["index"] += random.choice([-1, 1])
    elif kind == 6 and operands_of(operation) and "tbg_info" not in operation:
        size = random.randint(2, 4)
        operations[position : position + 1] = [
            copy.deepcopy(operation) | {"tbg_info": {"tb_id": member, "tbg_size": size}} for member in range(size)
        ]
    elif kind == 7:
        moved = operations[position:]
        del operations[position:]
        gpu["threadblocks"].append(gpu["threadblocks"][0] | {"id": len(gpu["threadblocks"]), "ops": moved})
    elif ids := operation.get("semaphore_ids") or operation.get("channel_ids"):
        ids.insert(0, ids[0] ^ random.randrange(2))
