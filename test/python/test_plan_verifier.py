# SPDX-License-Identifier: MIT
"""Each rule of the format, as a plan that keeps it and one that breaks it."""

import pytest
from plan_mutations import edited, operands_of, operation_lists, places_in
from plan_notation import DOUBLE, GOOD_PLANS, MEET, MEET_ON_PORT, kinds_in, load, write_plan

CLEAN, RACE, DEADLOCK, WEAK, WRONG = set(), {"race"}, {"deadlock"}, {"weak_ordering"}, {"wrong_result"}
ALONE = {"ranks": 1}
MiB = 1 << 20


def case(name, expected, *blocks, **top):
    return pytest.param(write_plan(*blocks, **top), expected, id=name)


def first_finding(*blocks, **top):
    return load(write_plan(*blocks, **top)).verify()[0]


def places(finding):
    return [(place.rank, place.block, place.operation, place.name) for place in finding.places]


@pytest.mark.parametrize("name", GOOD_PLANS)
def test_a_good_plan_has_no_finding(name):
    assert load(GOOD_PLANS[name]).verify() == []


def test_the_good_plans_have_every_operation():
    lists = [operations for plan in GOOD_PLANS.values() for operations in operation_lists(plan)]
    assert len({operation["name"] for operations in lists for operation in operations}) == 31


@pytest.mark.parametrize("name", GOOD_PLANS)
def test_any_removed_wait_or_shifted_index_is_caught(name):
    plan, waits = GOOD_PLANS[name], ("wait", "rlxwait", "sem_acquire", "barrier", "upkt", "flush")
    mutants = [edited(plan, list.pop, *place) for place in places_in(plan, lambda each: each["name"] in waits)]
    for number, position in places_in(plan, operands_of):
        for side, step in ((0, 1), (0, -1), (-1, 1), (-1, -1)):

            def shift(operations, position, side=side, step=step):
                operands_of(operations[position])[side]["index"] += step

            mutants.append(edited(plan, shift, number, position))
    mutants = [mutant for mutant in mutants if mutant]  # The loader has caught the others.
    assert mutants
    assert [mutant for mutant in mutants if not any(finding.is_error for finding in load(mutant).verify())] == []


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        case("the same thread has the same bytes", CLEAN, "copy i0 > s0; copy s0 > o0", **ALONE),
        case("but not at another offset", RACE, "copy i0+2 > s0+2; copy s1 > o0", **ALONE),
        case("nor with another stride", RACE, "copy i0 > o0; cpkt o0 > s0", **ALONE),
        case("a nop orders them", CLEAN, "copy i0 > o0; nop; cpkt o0 > s0", **ALONE),
        case("a lone thread needs none", CLEAN, "copy i0 > o0; cpkt o0 > s0", num_threads_per_block=1, **ALONE),
        case("an operation overlaps itself", RACE, "copy i0+2 > i1+2", **ALONE),
        case("blocks are unordered", RACE, "copy i0 > o0; nop", "nop; copy o0 > o1", **ALONE),
        case("reads do not race", CLEAN, "copy i0 > o0", "copy i0 > o1", **ALONE),
        case("a barrier orders them", CLEAN, "copy i0 > o0; barrier 0 2", "barrier 0 2; copy o0 > o1", **ALONE),
        case("a barrier lacks a block", DEADLOCK, "barrier 0 3", "barrier 0 3", **ALONE),
        case("a barrier has too many", RACE, *["barrier 0 2"] * 4, **ALONE),
        case("a barrier changes hands", CLEAN, "barrier 0 2", "barrier 0 2; sem_release #0; barrier 0 2",
             "sem_acquire #0; barrier 0 2", **ALONE),
        case("a signal covers one thread", RACE, MEET + "; put i0 > {n}.o0; signal m{n}; wait m{p}"),
        case("a wait holds one thread", RACE, "signal m{n}; wait m{p}; put i0 > {n}.o0;" + MEET),
        case("thread 0 passes a wait on", CLEAN, "copy i0 > o0; nop; sem_release #0", "sem_acquire #0; sem_release #1",
             "sem_acquire #1; nop; copy o0 > o1", **ALONE),
        case("thread 1 does not", RACE, "copy i0 > o0; nop; sem_release #0", "sem_acquire #0; sem_release #2 #1",
             "sem_acquire #1; nop; copy o0 > o1; sem_acquire #2", semaphores=(0, 0, 0), **ALONE),
        case("in place, output is input", RACE, "copy i0 > s0", "copy s1 > o0", inplace=True, **ALONE),
        case("otherwise it is not", CLEAN, "copy i0 > s0", "copy s1 > o0", **ALONE),
    ],
)  # fmt: skip
def test_threads_and_blocks(plan, expected):
    assert kinds_in(plan) == expected


PRODUCERS = ("copy i0 > s0; nop; sem_release #0", "copy i1 > s1; nop; sem_release #0")


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        case("no handshake before", RACE, "put i0 > {n}.o0;" + MEET),
        case("no handshake after", RACE, MEET + "; get {n}.i0 > o0"),
        case("a relaxed signal publishes", WEAK, MEET + "; put i0 > {n}.o0; nop; rlxsignal m{n}; wait m{p}"),
        case("a relaxed wait receives", WEAK, MEET + "; put i0 > {n}.o0; nop; signal m{n}; rlxwait m{p}"),
        case("reads need no release", CLEAN, "rlxsignal m{n}; rlxwait m{p}; nop; get {n}.i0 > o0; nop;"
             "rlxsignal m{n}; rlxwait m{p}"),
        case("scratch is reused too soon", RACE, "put i0 > {n}.s0;" + MEET + "; copy s0 > o0"),
        case("unless it is double", CLEAN, "put i0 > {n}.s0;" + MEET + "; copy s0 > o0", **DOUBLE),
        case("which allows one launch's lead", RACE,
             lambda rank: ["put i0 > 1.s0; nop; signal m1", "wait m0; nop; copy s0 > o0"][rank], **DOUBLE),
        case("links are separate", DEADLOCK, "signal m{n}; wait m{p}.1"),
        case("kinds are separate", DEADLOCK, "signal m{n}; wait p{p}"),
        case("a signal is left over", {"unmatched_signal"}, "signal m{n}; signal m{n}; wait m{p}"),
        case("a semaphore runs dry", DEADLOCK, "sem_acquire #0", semaphores=(5,), **ALONE),
        case("two releases, two acquires", CLEAN, *PRODUCERS, "sem_acquire #0; sem_acquire #0; nop; re s0 s1 > o0",
             **ALONE),
        case("or both at once", CLEAN, *PRODUCERS, "sem_acquire #0 #0; nop; re s0 s1 > o0", **ALONE),
        case("the first may be either", RACE, *PRODUCERS, "sem_acquire #0; nop; copy s0 > o0; sem_acquire #0", **ALONE),
        case("even one that comes later", RACE, PRODUCERS[0], "sem_acquire #0; nop; copy s0 > o0; sem_acquire #0",
             PRODUCERS[1], **ALONE),
        case("unless the releases are in order", CLEAN, PRODUCERS[0] + "; barrier 0 2",
             "sem_acquire #0; nop; copy s0 > o0; sem_acquire #0", "barrier 0 2;" + PRODUCERS[1], **ALONE),
        case("the wrong waiter may win", DEADLOCK, "sem_release #0", "sem_acquire #0; sem_release #0", "sem_acquire #0",
             **ALONE),
        case("a lock may be held too early", DEADLOCK, "sem_acquire #0; sem_release #1 #0",
             "sem_acquire #0; sem_acquire #1; sem_release #0", semaphores=(1, 0), **ALONE),
        case("either release follows a barrier", CLEAN, "copy i0 > s0; barrier 0 2; sem_release #0",
             "barrier 0 2; sem_release #0",
             "sem_acquire #0; nop; copy s0 > o0; sem_acquire #0", **ALONE),
        case("a lock is not proved", {"incomplete"}, *["sem_acquire #0; sem_release #0"] * 2, semaphores=(1,), **ALONE),
    ],
)  # fmt: skip
def test_signals_and_launches(plan, expected):
    assert kinds_in(plan) == expected


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        case("a put outlives its kernel", RACE, MEET_ON_PORT + "; pws i0 > {n}.o0 p{n}; wait p{p}"),
        case("an answer shows it done", CLEAN, MEET_ON_PORT + "; pws i0 > {n}.o0 p{n}; wait p{p};" + MEET_ON_PORT),
        case("its source changes", RACE,
             MEET_ON_PORT + "; pws i0 > {n}.o0 p{n}; nop; copy i1 > i0; flush p{n}; wait p{p}"),
        case("after a flush it may", CLEAN, MEET_ON_PORT + "; pwsf i0 > {n}.o0 p{n}; nop; copy i1 > i0; wait p{p}"),
        case("a signal queues behind it", CLEAN,
             MEET_ON_PORT + "; put i0 > {n}.o0 p{n}; signal p{n}; flush p{n}; wait p{p}"),
        case("not on another link", RACE,
             MEET_ON_PORT + "; put i0 > {n}.o0 p{n}; signal p{n}.1; flush p{n}; wait p{p}.1"),
        case("nor from an unordered block", RACE, MEET_ON_PORT + "; barrier 0 2; put i0 > {n}.o0 p{n}; flush p{n}",
             "barrier 0 2; signal p{n}; wait p{p}"),
        case("packets are forwarded early", RACE, "cpkt i0 > s0; ppkt s0 > {n}.s1 p{n}; upkt s1 > o0", **DOUBLE),
        case("or never written", DEADLOCK, "ppkt s0 > {n}.s1 p{n}; upkt s1 > o0", **DOUBLE),
    ],
)  # fmt: skip
def test_ports(plan, expected):
    assert kinds_in(plan) == expected


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        case("the next launch overwrites them", RACE, "ppkt i0 > {n}.s0; upkt s0 > o0"),
        case("not with double scratch", CLEAN, "ppkt i0 > {n}.s0; upkt s0 > o0", **DOUBLE),
        case("both wait first", DEADLOCK, "upkt s0 > o0; ppkt i0 > {n}.s0", **DOUBLE),
        case("half of them never come", DEADLOCK, "ppkt i0 > {n}.s0 0/2; upkt s0 > o0", **DOUBLE),
        case("a slot gets two values", RACE, "cpkt i0 > s0; upkt s0 > o0; nop; cpkt i1 > s0; upkt s0 > o1", **ALONE),
        case("or one value twice", CLEAN, "cpkt i0 > s0; upkt s0 > o0; nop; cpkt i0 > s0; upkt s0 > o1", **ALONE),
        case("one orders its own bytes", CLEAN, "cpkt i0+2 > s0+2", "upkt s1 > i1", **ALONE),
        case("and no others", RACE, "cpkt i0+2 > s0+2", "upkt s1 > i0", **ALONE),
        case("nor another thread's", RACE, "cpkt i0 > s0", "upkt s0 > o0; copy o1 > i0", **ALONE),
        case("until they synchronise", CLEAN, "cpkt i0 > s0", "upkt s0 > o0; nop; copy o1 > i0", **ALONE),
        case("which covers only what was seen", RACE, "cpkt i0+2 > s0+2", "upkt s0 > o0; nop; copy o1 > i1", **ALONE),
        case("a packet is no release", WEAK, "copy i0 > o0; nop; cpkt i0 > s0", "upkt s0 > o1; nop; copy o0 > o2",
             **ALONE),
        case("plain data forges a flag", RACE, "cpkt i0 > s1", "upkt s1 > o0; nop; copy i0 > s2", **ALONE),
        case("plain data beside them", CLEAN, "cpkt i0 > s1", "upkt s1 > o0; nop; copy i0 > s1", **ALONE),
        case("plain data replaces them", DEADLOCK, "cpkt i0 > s0; nop; copy i0 > s0; nop; upkt s0 > o0", **ALONE),
    ],
)  # fmt: skip
def test_packets(plan, expected):
    assert kinds_in(plan) == expected


def two_stages(unit=MiB, credits=None, **top):
    """A producer and a consumer with scratch between them, which the consumer hands back unless `credits` is None."""
    take, give = ("", "") if credits is None else ("sem_acquire #1; nop;", "nop; sem_release #1;")
    return write_plan(
        f"pipeline {unit} 1; {take} copy i0 > s0; copy i1 > s1; nop; sem_release #0; end",
        f"pipeline {unit} 1; sem_acquire #0; nop; copy s0 > o0; copy s1 > o1; {give} end",
        **{"collective": "allreduce", "chunks": (2, 2, 2), "semaphores": (0, credits or 0), "reuse_resources": True}
        | ALONE
        | top,
    )


THIRDS = [f"copy i0+3 > o0+3 {member}/3; copy o{member} > s{member}" for member in range(3)]
HALVES_OF_TWO_SIZES = ("copy i0+3 > o0+3 0/2; nop; copy o1 > s1 0/2", "copy i0+3 > o0+3 1/2; nop; copy o1 > s1 1/2")
EMPTY_SLICE = ("copy i0 > o0; nop; copy o0 > s2; nop; cpkt i0 > s0", "upkt s0 > o1 3/4; nop; copy o2 > o0")


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        case("slices that always line up", CLEAN, *THIRDS, **ALONE),
        case("slices of two sizes do too", CLEAN, *HALVES_OF_TWO_SIZES, **ALONE),
        case("halves and thirds do not", RACE, "copy i0 > o0 0/2", "copy i0 > o0 1/3", **ALONE),
        case("which shows only in larger chunks", CLEAN, "copy i0 > o0 0/2", "copy i0 > o0 1/3", max_message_size=128,
             **ALONE),
        case("sixths meet halves at some sizes", RACE, "copy i0 > o0 2/6", "copy i0 > o0 1/2", min_message_size=MiB,
             **ALONE),
        case("and not at this one", CLEAN, "copy i0 > o0 2/6", "copy i0 > o0 1/2", min_message_size=384,
             max_message_size=384, **ALONE),
        case("an empty slice waits for nothing", RACE | WEAK, *EMPTY_SLICE, **ALONE),
        case("unless the sizes exclude it", WEAK, *EMPTY_SLICE, min_message_size=256, **ALONE),
        case("units differ", {"unmatched_signal"}, "pipeline 4096 1; sem_release #0; end",
             "pipeline 4112 1; sem_acquire #0; end", **ALONE),
        case("an empty message has no pass", DEADLOCK, "pipeline 4096 1; sem_release #0; end", "sem_acquire #0",
             max_message_size=4096, **ALONE),
        case("credits run out", DEADLOCK, "pipeline 64 1; sem_acquire #0; end; sem_release #1",
             "sem_acquire #1; pipeline 64 1; sem_release #0; end", semaphores=(100, 0), **ALONE),
        case("passes stop short", WRONG, "pipeline 4096 1; copy i0+2 > o0+2; end", collective="allreduce",
             chunks=(2, 2, 0), **ALONE),
        pytest.param(two_stages(), RACE, id="a window wraps"),
        pytest.param(two_stages(unit=16), RACE, id="in tiny units too"),
        pytest.param(two_stages(max_message_size=64 * MiB), CLEAN, id="not below its size"),
        pytest.param(two_stages(max_message_size=64 * MiB + 32), RACE, id="but just above"),
        pytest.param(two_stages(reuse_resources=False), CLEAN, id="nor in scratch that grows"),
        pytest.param(two_stages(credits=32), CLEAN, id="credits fill the window"),
        pytest.param(two_stages(credits=33), RACE, id="one credit too many"),
        pytest.param(two_stages(unit=16, credits=2), CLEAN, id="credits in tiny units"),
        pytest.param(two_stages(unit=3 * MiB, credits=1), CLEAN, id="an overhang that nothing meets"),
        pytest.param(two_stages(unit=3 * MiB, credits=11), RACE, id="an overhang into the next window"),
        case("fixed scratch is too small", {"bounds"}, "cpkt i0 > s0", reuse_resources=True, max_message_size=128 * MiB,
             **ALONE),
    ],
)  # fmt: skip
def test_the_whole_range_of_sizes(plan, expected):
    assert kinds_in(plan) == expected


@pytest.mark.parametrize(
    ("collective", "chunks", "work", "summary"),
    [
        ("allreduce", (1, 1, 0), "copy i0 > o0", "rank 0's output chunk 0 lacks rank 1's input chunk 0"),
        ("allreduce", (1, 1, 0), "rre i0 {n}.i0 {n}.i0 > o0", "has rank 1's input chunk 0 2 times in place of"),
        ("allreduce", (2, 2, 0), "rre i0 {n}.i0 > o0; rre i1 {n}.i1 > o1 max", "chunk 1 is not reduced by sum"),
        ("allreduce", (1, 1, 0), "rre i0 {n}.i0 > o0 min; re o0 i0 > o0", "a mixture of different reductions"),
        ("allreduce", (1, 1, 1), "rre s0 {n}.i0 > s0; re s0 i0 > o0", "data that this launch did not write"),
        ("allreduce", (1, 0, 0), "nop", "the collective has no output"),
        ("allgather", (1, 2, 0), "copy i0 > o{r}", "rank 0's output chunk 1 holds data that this launch did not"),
        ("allgather", (1, 2, 0), "copy i0 > o0; put i0 > {n}.o1", "has rank 1's input chunk 0 in place of rank 0's"),
        ("reducescatter", (2, 1, 0), "rre i0 {n}.i0 > o0", "rank 1's output chunk 0 has rank 0's input chunk 0 and"),
        ("alltoall", (2, 2, 0), "copy i{r} > o{r}; put i{r} > {n}.o{r}", "has rank 1's input chunk 1 in place of"),
        ("sendrecv", (1, 1, 0), "copy i0 > o0", "the rank's own input"),
    ],
)
def test_a_wrong_result_is_named(collective, chunks, work, summary):
    finding = first_finding(f"{MEET}; {work}; {MEET}", collective=collective, chunks=chunks)
    assert (finding.kind, finding.is_error) == ("wrong_result", True)
    assert summary in finding.summary


def test_a_plan_may_take_the_maximum_throughout():
    work = "rre i0 {n}.i0 > o0 max; re o0 i0 > o0 max"
    assert kinds_in(write_plan(f"{MEET}; {work}; {MEET}", collective="allreduce", chunks=(1, 1, 0))) == CLEAN


def test_a_deadlock_shows_its_cycle_and_not_those_who_wait_for_it():
    finding = first_finding("sem_acquire #0", "nop; wait m{n}; signal m{p}; sem_release #0", ranks=3)
    assert places(finding) == [(0, 1, 1, "wait"), (1, 1, 1, "wait"), (2, 1, 1, "wait")]
    assert "it needs the signal of rank 1, block 1, operation 2" in finding.places[0].detail


def test_a_race_shows_both_accesses_and_their_lines():
    plan = write_plan("nop; copy i0 > o1", "pipeline 64 1; nop; copy o1 > s0; end", **ALONE)
    writer, reader = plan["gpus"][0]["threadblocks"]
    writer["ops"][1]["source"] = "mine.py:7"
    reader["ops"][0]["ops"][1]["source"] = "mine.py:9, \x1b[2Jmine.py:10"
    (finding,) = load(plan).verify()
    assert str(finding) == (
        "error: race: nothing orders two accesses to the same bytes (at 64 bytes)\n"
        "  rank 0, block 0, operation 1 (copy at mine.py:7): writes rank 0's output chunk 1 in launch 1\n"
        "  rank 0, block 1, operation 0.1 (copy at mine.py:9, \\u001b[2Jmine.py:10): reads rank 0's output chunk 1 in "
        "launch 1, in pass 0"
    )


def test_weak_ordering_is_a_warning():
    finding = first_finding(MEET + "; put i0 > {n}.o0; nop; rlxsignal m{n}; rlxwait m{p}")
    assert not finding.is_error
    assert places(finding) == [(1, 0, 4, "put"), (0, None, None, "")]


def test_too_many_ways_to_cut_are_not_passed_in_silence():
    (finding,) = load(write_plan("copy i0 > o0 2000/4093", "copy i1 > o1 2001/4096", **ALONE)).verify()
    assert (finding.kind, finding.is_error) == ("incomplete", False)
    assert "the ways in which groups are cut" in finding.summary


def test_a_size_that_is_too_long_to_examine_is_not_passed_in_silence():
    plan = write_plan("pipeline 16 1; sem_acquire #0; sem_release #0; end", semaphores=(1 << 30,), **ALONE)
    (finding,) = load(plan).verify()
    assert (finding.kind, finding.is_error) == ("incomplete", False)
    (finding,) = load(plan | {"min_message_size": 1 << 32}).verify()
    assert (finding.kind, finding.is_error) == ("incomplete", True)


SENDS_IN_PASSES = MEET + "; pipeline %d 1; put i0 > {n}.s0; nop; signal m{n}.1; end"


@pytest.mark.parametrize(
    ("unit", "receiver", "smallest"),
    [
        (1040, "pipeline 1024 1; wait m{p}.1; nop; copy s0 > o0; end", MiB),
        (8192, "pipeline 8176 1; wait m{p}.1; nop; copy s0 > o0; end", MiB // 8),
        (1024, "wait m{p}.1;" * 8 + "nop; copy s0 > o0", 8192),
    ],
)
def test_a_minimum_size_hides_no_unmatched_passes(unit, receiver, smallest):
    top = {"collective": "sendrecv", "chunks": (1, 1, 1), "min_message_size": smallest}
    assert kinds_in(write_plan(SENDS_IN_PASSES % unit, receiver, **top)) & {"deadlock", "unmatched_signal"}


def test_two_semaphores_that_are_taken_in_one_operation_can_deadlock():
    blocks = [f"sem_acquire {both}; nop; sem_release #0 #1" for both in ("#0 #1", "#1 #0")]
    assert kinds_in(write_plan(*blocks, semaphores=(1, 1))) == DEADLOCK


def test_an_unrelated_reduction_does_not_set_the_plans_op():
    steps = "re i0 i1 > s0 max;" + MEET + "; rres i{r} {n}.i{r} > o{r} {n}.o{r};" + MEET + "; re i0 i1 > s0 min"
    assert kinds_in(write_plan(steps, collective="allreduce", chunks=(2, 2, 1))) == CLEAN
