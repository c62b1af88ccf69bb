# SPDX-License-Identifier: MIT
"""A second opinion for the verifier: runs a plan thread by thread, on 8-byte words, in a random order.

It shares no code with the library, has a clock for every thread, and judges only the one order that it ran. So it can
miss a fault, but one that it reports is real. It does not tell relaxed signals from others.
"""

import collections
import random

WORD = 8
THREADS = 3
LAUNCHES = 4
PAIRS = {"put", "pws", "pwsf", "get", "ppkt"}
# Where an operation's packet operands begin, among its sources and its destinations.
PACKETS = {
    "cpkt": (None, 0),
    "upkt": (0, None),
    "ppkt": (None, 0),
    "rppkt": (0, 0),
    "repkt": (1, None),
    "respkt": (1, 1),
    "recpkt": (1, 1),
    "recspkt": (1, 1),
    "gstorepkt": (0, 0),
}


class Fault(Exception):
    pass


class Clock(dict):
    def join(self, other):
        for agent, time in other.items():
            self[agent] = max(self.get(agent, 0), time)


class Agent:
    def __init__(self, name):
        self.name, self.clock = name, Clock({name: 1})

    def publish(self):
        known = Clock(self.clock)
        self.clock[self.name] += 1
        return known


class Word:
    def __init__(self):
        self.value, self.flag, self.clock, self.writes, self.reads = None, None, None, {}, {}


def joined(entries, kind_key, kind, key):
    return [item for entry in entries if entry[kind_key] == kind for item in entry[key]]


class Run:
    """Tasks are generators, which yield a condition to wait for, or None."""

    def __init__(self, plan, chunk, seed):
        self.plan, self.chunk, self.random = plan, chunk // WORD, random.Random(seed)
        self.ranks, self.counts = len(plan["gpus"]), plan["gpus"][0]
        self.words = collections.defaultdict(Word)
        self.signals, self.taken = collections.defaultdict(list), collections.Counter()
        self.meetings, self.queues, self.tasks = {}, {}, []
        for rank, gpu in enumerate(plan["gpus"]):
            for number, semaphore in enumerate(gpu.get("semaphores", [])):
                self.signals[rank, number] = [Clock()] * semaphore["init_value"]
            self.start(self.caller(rank))

    def start(self, generator):
        self.tasks.append(
            task := {"steps": generator, "until": None, "pace": 30 ** self.random.random(), "done": False}
        )
        return task

    def fault(self):
        try:
            while ready := [task for task in self.tasks if task["until"] is None or task["until"]()]:
                (task,) = self.random.choices(ready, [task["pace"] ** 2 for task in ready])
                task["until"] = next(task["steps"], "done")
                task["done"] = task["until"] == "done"
                self.tasks = [task for task in self.tasks if not task["done"]]
        except Fault as fault:
            return str(fault)
        return "deadlock" if self.tasks else None

    def access(self, agent, address, writes):
        word = self.words[address]
        for earlier in (word.writes, word.reads) if writes else (word.writes,):
            if any(agent.clock.get(other, 0) < time for other, time in earlier.items()):
                raise Fault("race")
        if writes:
            word.writes, word.reads, word.flag = {}, {}, None
        (word.writes if writes else word.reads)[agent.name] = agent.clock[agent.name]
        return word

    def address(self, rank, buffer, word, launch):
        if buffer == "s":
            return rank, ("s", launch % 2 if self.plan.get("use_double_scratch_buffer") else 0), word
        if not self.plan["inplace"]:
            return rank, buffer, word
        if (self.plan["collective"], buffer) in (("allgather", "i"), ("reducescatter", "o")):
            word += rank * self.length(buffer)
        return rank, "i", word

    def length(self, buffer):
        return self.chunk * self.counts["input_chunks" if buffer == "i" else "output_chunks"]

    def expected(self, rank, word, launch, found):
        collective, part = self.plan["collective"], self.length("o") // self.ranks
        if collective in ("allreduce", "reducescatter"):
            word += rank * self.length("o") * (collective == "reducescatter")
            return [(launch, other, word) for other in range(self.ranks)]
        if collective in ("allgather", "alltoall"):
            return [(launch, word // part, word % part + rank * part * (collective == "alltoall"))]
        return [(launch, found[0][1] if found and found[0][1] != rank else None, word)]

    def caller(self, rank):
        agent, blocks = Agent(rank), self.plan["gpus"][rank]["threadblocks"]
        threads = {
            (block["id"], thread): Agent((rank, block["id"], thread)) for block in blocks for thread in range(THREADS)
        }
        for launch in range(1, LAUNCHES + 2):
            for buffer in "oi":
                for word in range(self.length(buffer)):
                    value = [(launch, rank, word)] if buffer == "i" else None
                    self.access(agent, self.address(rank, buffer, word, launch), True).value = value
            if launch > LAUNCHES:
                return
            known = agent.publish()
            for thread in threads.values():
                thread.clock.join(known)
            tasks = [
                self.start(Thread(self, each, launch).run(blocks[block]["ops"])) for (block, _), each in threads.items()
            ]
            yield lambda tasks=tasks: all(task["done"] for task in tasks)
            for thread in threads.values():
                agent.clock.join(thread.publish())
            for word in range(self.length("o") if self.plan["collective"] != "test" else 0):
                found = self.access(agent, self.address(rank, "o", word, launch), False).value
                if found != self.expected(rank, word, launch, found):
                    raise Fault("wrong_result")

    def move(self, agent, sources, destinations, launch, waits=True):
        """One element. Operands are (address, whether it is a packet)."""
        values, flag = [], launch
        for address, packet in sources:
            word = self.words[address]
            if packet and waits:
                yield lambda word=word: word.flag == launch
                agent.clock.join(word.clock)
                word.reads[agent.name] = agent.clock[agent.name]
            elif packet:
                flag = self.access(agent, address, False).flag
            else:
                self.access(agent, address, False)
            values.append(word.value if packet or word.flag is None else None)
        value = None if None in values else sorted(term for each in values for term in each)
        yield
        stored = []
        for address, packet in destinations:
            word = self.words[address]
            if packet and word.flag == launch:
                if word.value != value:
                    raise Fault("race")
                word.reads[agent.name] = agent.clock[agent.name]  # It changes nothing for a reader.
            else:
                self.access(agent, address, True).value = value
                if packet:
                    self.access(agent, (*address[:2], address[2] + 1), True).value = None
            if packet:
                stored.append(word)
        known = agent.publish()
        for word in stored:
            word.flag, word.clock = flag, known


class Thread:
    def __init__(self, run, agent, launch):
        self.world, self.agent, self.launch = run, agent, launch
        self.rank, block, self.number = agent.name
        self.gpu = run.plan["gpus"][self.rank]
        self.block = self.gpu["threadblocks"][block]

    def run(self, operations, window=None):
        for operation in operations:
            name = operation["name"]
            yield
            if name == "pipeline":
                unit = operation["iter_context"]["unit_size"] // WORD
                for start in range(0, operation["iter_context"]["num_chunks"] * self.world.chunk, unit):
                    yield from self.run(operation["ops"], (start, start + unit))
            elif name == "nop":
                yield from self.meet(self.agent.name[:2], THREADS)
            elif name == "barrier":
                yield from self.meet(self.agent.name[:2], THREADS)
                yield from self.meet(
                    (self.rank, "barrier", operation["barrier_id"]), THREADS * operation["num_threadblocks"]
                )
            elif operation.get("channel_type") == "port" and name != "wait":
                yield from self.request(operation, window)
            elif "src_buff" in operation or name == "glre":
                for pair in range(len(operation["src_buff"]) if name in PAIRS else 1):
                    yield from self.work(self.elements(operation, window, pair), 1 if name in PACKETS else 2)
            elif (counter := self.counter(operation)) and name in ("signal", "rlxsignal", "sem_release"):
                self.world.signals[counter].append(self.agent.publish())
            elif counter:
                yield from self.take(counter)

    def work(self, elements, stride):
        for position, (sources, destinations) in enumerate(elements):
            if position // stride % THREADS == self.number:
                yield from self.world.move(self.agent, sources, destinations, self.launch)

    def meet(self, key, count):
        meeting = self.world.meetings.setdefault(key, [])
        meeting.append(self.agent.publish())
        if len(meeting) == count:
            del self.world.meetings[key]
        yield lambda: len(meeting) == count
        for clock in meeting:
            self.agent.clock.join(clock)

    def take(self, counter):
        signals, taken = self.world.signals[counter], self.world.taken
        yield lambda: len(signals) > taken[counter]
        taken[counter] += 1
        for clock in signals[: taken[counter]]:
            self.agent.clock.join(clock)

    def counter(self, operation):
        """That of this thread's entry, if it has one."""
        ids, kind = operation.get("semaphore_ids") or operation["channel_ids"], operation.get("channel_type")
        if self.number >= len(ids):
            return None
        if kind is None:
            return self.rank, ids[self.number]
        channel = joined(self.block["channels"], "channel_type", kind, "channel_ids")[ids[self.number]]
        peers = joined(self.gpu["channels"], "channel_type", kind, "connected_to")
        ends = (peers[channel], self.rank) if operation["name"].endswith("wait") else (self.rank, peers[channel])
        return kind, *ends, peers[:channel].count(peers[channel])

    def request(self, operation, window):
        name, world = operation["name"], self.world
        if name == "rppkt":
            yield from self.work([(sources, []) for sources, _ in self.elements(operation, window, 0)], 1)
            yield from self.meet(self.agent.name[:2], THREADS)
        if not (counter := self.counter(operation)):
            return
        elements = self.elements(operation, window, self.number) if "src_buff" in operation else []
        proxy, before = world.queues.get(counter, (Agent(counter), {"done": True}))
        known, launch, result = self.agent.publish(), self.launch, Clock()

        def carry_out():
            yield lambda: before["done"]
            proxy.clock.join(known)
            for sources, destinations in elements:
                yield from world.move(proxy, sources, destinations, launch, waits=False)
            result.join(proxy.publish())
            if name in ("signal", "pws", "pwsf"):
                world.signals[counter].append(result)

        task = world.start(carry_out())
        world.queues[counter] = proxy, task
        if name in ("flush", "pwsf"):
            yield lambda: task["done"]
            self.agent.clock.join(result)

    def places(self, operand, kind):
        if "type" in operand:
            return [(self.rank, operand["type"])]
        if "buffer_id" in operand:
            table = joined(self.block["remote_buffer_refs"], "access_channel_type", kind, "remote_buffer_ids")
            buffer = self.gpu["remote_buffers"][table[operand["buffer_id"]]]
            return [(buffer["rank"], buffer["type"])]
        entries = [entry for entry in self.gpu["channels"] if entry["channel_type"] == "switch"]
        groups = [
            [(rank, entry["buffer_type"]) for rank in group["ranks"]]
            for entry in entries
            for group in entry["rank_groups"]
        ]
        return groups[
            joined(self.block["channels"], "channel_type", "switch", "channel_ids")[operand["switch_channel_id"]]
        ]

    def elements(self, operation, window, pair):
        name, kind = operation["name"], operation.get("channel_type")
        if name == "glre":
            source = {"switch_channel_id": operation["channel_ids"][0], "index": operation["buffer_offset"]}
            sides = [[source | {"size": operation["size"]}], [operation["dst_chunk"]]]
        else:
            sides = [operation["src_buff"], operation["dst_buff"]]
        if name in PAIRS or kind == "port":
            sides = [[sides[0][pair if name in PAIRS else 0]], [sides[1][pair]]]
        firsts = (0, 0) if (name, kind) == ("ppkt", "port") else PACKETS.get(name, (None, None))
        group = operation.get("tbg_info", {"tb_id": 0, "tbg_size": 1})
        share, spare = divmod(sides[0][0]["size"] * self.world.chunk // 2, group["tbg_size"])
        words = range(*(2 * (t * share + min(t, spare)) for t in (group["tb_id"], group["tb_id"] + 1)))

        def addresses(operands, first, word):
            for position, operand in enumerate(operands):
                packet = first is not None and position >= first
                for rank, buffer in self.places(operand, kind):
                    at = (operand["index"] * self.world.chunk + word) * (1 + packet)
                    yield self.world.address(rank, buffer, at, self.launch), packet

        return [
            [list(addresses(operands, first, word)) for operands, first in zip(sides, firsts, strict=True)]
            for word in (words[slice(*window)] if window and name not in PACKETS else words)
        ]


def find_fault(plan, chunk, seed):
    """None, "deadlock", "race" or "wrong_result". The plan has an alignment of 16, and its scratch does not wrap."""
    return Run(plan, chunk, seed).fault()
