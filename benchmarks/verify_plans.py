# SPDX-License-Identifier: MIT
"""Times the loading and verification of plans, slowest last. It needs no GPU."""

import argparse
import copy
import json
import time
from pathlib import Path
from typing import Any

import mscclpp

Json = dict[str, Any]


def shift_operations(operations: list[Json], copies: int, number: int, semaphores: int) -> None:
    for operation in operations:
        for operand in operation.get("src_buff", []) + operation.get("dst_buff", []):
            operand["index"] = operand["index"] * copies + number * operand["size"]
        if "semaphore_ids" in operation:
            operation["semaphore_ids"] = [each + number * semaphores for each in operation["semaphore_ids"]]
        if "barrier_id" in operation:
            operation["barrier_id"] = operation["barrier_id"] * copies + number
        shift_operations(operation.get("ops", []), copies, number, semaphores)


def enlarge(gpu: Json, copies: int) -> None:
    """Gives each copy of the blocks its own chunks, links, semaphores and barriers, as the DSL's instances do."""
    links = [entry for entry in gpu["channels"] if "connected_to" in entry]
    blocks, gpu["threadblocks"] = gpu["threadblocks"], []
    for number in range(copies):
        for block in copy.deepcopy(blocks):
            shift_operations(block["ops"], copies, number, len(gpu.get("semaphores", [])))
            for table in block["channels"]:
                count = sum(
                    len(entry["connected_to"]) for entry in links if entry["channel_type"] == table["channel_type"]
                )
                table["channel_ids"] = [each + number * count for each in table["channel_ids"]]
            gpu["threadblocks"].append(block | {"id": len(gpu["threadblocks"])})
    gpu["channels"] += links * (copies - 1)
    for key in gpu.keys() & {"input_chunks", "output_chunks", "scratch_chunks", "semaphores"}:
        gpu[key] *= copies


def measure(path: Path, copies: int) -> tuple[float, str]:
    plan = json.loads(path.read_bytes())
    for gpu in plan["gpus"]:
        enlarge(gpu, copies)
    text = json.dumps(plan, separators=(",", ":"))
    start = time.perf_counter()
    kinds = sorted({finding.kind for finding in mscclpp.ExecutionPlan.from_string(text).verify()})
    seconds = time.perf_counter() - start
    return seconds, f"{seconds:8.3f} s {len(text):10} bytes  {path.name}: {', '.join(kinds) or 'clean'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plans", nargs="+", type=Path)
    parser.add_argument("--copies", type=int, default=1, help="make each plan this many times as large first")
    arguments = parser.parse_args()
    for _, line in sorted(measure(path, arguments.copies) for path in arguments.plans):
        print(line)


if __name__ == "__main__":
    main()
