// SPDX-License-Identifier: MIT
#include "core/plan/verify/memory.hpp"

#include <fmt/core.h>

MSCCLPP_NAMESPACE_BEGIN
namespace plan {
namespace {

/// Tells findings apart: an operation, or below -1 a rank's caller.
int keyOf(const Event& event) { return event.byCaller() ? -2 - event.rank : event.step.site; }

const char* whyUnordered(const Event& first, const Event& second) {
  if (first.byCaller()) return "a buffer may be accessed before its rank's launch has begun";
  if (second.byCaller() && first.byProxy && first.rank == second.rank) {
    return "a put is not flushed, so the kernel may end while the proxy still reads its source";
  }
  if (second.byCaller()) return "a buffer may be accessed after its rank's launch has ended";
  if (first.launch != second.launch) return "one launch may overtake an access of an earlier one";
  if (first.agent == second.agent)
    return "different threads of one block access the same bytes, with no nop in between";
  return "nothing orders two accesses to the same bytes";
}

}  // namespace

Memory::Memory(const Trial& trial, History& history)
    : trial_(trial), history_(history), holding_(trial.budget), cells_(trial.plan().ranks.size()) {
  wholeBuffers_ = {Operand{.buffer = BufferKind::Input, .size = trial.plan().inputChunks},
                   Operand{.buffer = BufferKind::Output, .size = trial.plan().outputChunks}};
  for (auto& buffers : cells_) {
    for (Cells& cells : buffers) cells.try_emplace(0);
  }
  const auto& sites = trial.program.sites;
  // The plan's op is that of its first reduction into a caller's buffer, or else of its last one into scratch.
  for (const Site& site : sites) {
    if (!reduces(site.operation->code)) continue;
    const bool reaches = std::ranges::any_of(
        site.operation->destinations, [](const Operand& target) { return target.buffer != BufferKind::Scratch; });
    reduction_ = site.operation->reduction;
    if (reaches) break;
  }
}

Memory::Cells& Memory::cellsOf(BufferKind buffer, int owner) {
  if (trial_.plan().inPlace && buffer == BufferKind::Output) buffer = BufferKind::Input;
  return cells_[owner][static_cast<size_t>(buffer)];
}

int64_t Memory::startOf(BufferKind buffer, int owner, int launch) const {
  return static_cast<int64_t>(buffer == BufferKind::Scratch
                                  ? halfOffset(trial_.geometry, launch)
                                  : offsetInPlace(trial_.plan(), buffer, owner, trial_.geometry.chunk));
}

Interval Memory::addressesOf(int event, const Operand& operand, int owner) {
  const Event& doer = history_[event];
  const Interval bytes = doer.byCaller() ? Interval{0, static_cast<int64_t>(operand.size * trial_.geometry.chunk)}
                                         : trial_.bytesOf(doer.step, operand);
  return bytes.shifted(startOf(operand.buffer, owner, doer.launch));
}

template <typename Action>
void Memory::forCells(Cells& cells, Interval addresses, Action action) {
  if (addresses.empty()) return;
  const auto splitAt = [&](int64_t address) {
    const auto around = std::prev(cells.upper_bound(address));
    if (around->first == address) return around;
    const size_t accesses = around->second.reads.size() + around->second.writes.size();
    trial_.budget.spend(20 + accesses);
    holding_.add(2 * sizeof(Cell) + accesses * sizeof(Access));
    return cells.emplace_hint(std::next(around), address, around->second);
  };
  const auto end = splitAt(addresses.end);
  for (auto cell = splitAt(addresses.begin); cell != end; ++cell) {
    trial_.budget.spend(12);
    action(cell->second, Interval{cell->first, std::next(cell)->first});
  }
}

std::vector<Piece> Memory::read(int event, const Operand& operand, int owner) {
  const Interval addresses = addressesOf(event, operand, owner);
  const Access access{event, false, addresses.begin, &operand};
  std::vector<Piece> pieces;
  forCells(cellsOf(operand.buffer, owner), addresses, [&](Cell& cell, Interval part) {
    const Value value = readCell(cell, {access, owner, part});
    const Interval elements{pieces.empty() ? 0 : pieces.back().positions.end, access.elementsAt(part).end};
    if (!elements.empty()) pieces.push_back({elements, value.moved(-access.base / access.bytesPerElement())});
  });
  return pieces;
}

void Memory::write(int event, const Operand& operand, int owner, std::span<const Piece> pieces) {
  const Access access{event, true, addressesOf(event, operand, owner).begin, &operand};
  const int64_t bytes = access.bytesPerElement();
  for (const Piece& piece : pieces) {
    const Value value = piece.value.moved(access.base / bytes);
    const Interval addresses{access.base + piece.positions.begin * bytes, access.base + piece.positions.end * bytes};
    forCells(cellsOf(operand.buffer, owner), addresses,
             [&](Cell& cell, Interval part) { writeCell(cell, {access, owner, part}, value); });
  }
}

bool Memory::holdsPackets(const Cell& cell, int launch) {
  return !cell.writes.empty() && cell.writes[0].operand->packets && history_[cell.writes[0].event].launch == launch;
}

Value Memory::readCell(Cell& cell, const Visit& visit) {
  const Access& access = visit.access;
  const Event& event = history_[access.event];
  const bool awaits = !event.byProxy && awaitsPackets(trial_.operationOf(event.step), *access.operand);
  const bool fresh = holdsPackets(cell, event.launch);
  remember(cell.reads, 0, access);
  if (awaits && fresh) {
    const Access& writer = cell.writes[0];
    if (cell.plainBefore && history_.orderOf(writer, access, visit.addresses) == Order::None) {
      report(FindingKind::Race, *cell.plainBefore, visit, "plain data in a packet's slot may pass for its flag");
    }
    history_.link(access.event, {access.elementsAt(visit.addresses), writer.event, (access.base - writer.base) / 2});
    return cell.value;
  }
  if (cell.writes.empty()) return cell.value;
  // Storing the same packets again changes nothing for a reader.
  if (check(cell.writes[0], visit) != Order::None && awaits) {
    report(FindingKind::Deadlock, cell.writes[0], visit, "packets are overwritten before they are read");
  }
  if (access.operand->packets) return fresh ? cell.value : Value();
  return cell.writes[0].operand->packets ? Value("raw packets") : cell.value;
}

void Memory::writeCell(Cell& cell, const Visit& visit, const Value& value) {
  const Access& access = visit.access;
  if (access.operand->packets && holdsPackets(cell, history_[access.event].launch)) {
    if (cell.value == value) {
      check(cell.writes[0], visit);  // Readers are linked to the first writer, so the others must follow it.
      remember(cell.writes, 1, access);
      return;
    }
    report(FindingKind::Race, cell.writes[0], visit,
           "a packet's slot gets two values in one launch, and a reader may see either");
  }
  for (const Access& earlier : cell.writes) check(earlier, visit);
  for (const Access& earlier : cell.reads) check(earlier, visit);
  cell.plainBefore.reset();
  if (access.operand->packets && !cell.writes.empty() && !cell.writes[0].operand->packets) {
    cell.plainBefore = cell.writes[0];
  }
  cell.value = value;
  cell.writes.assign(1, access);
  cell.reads.clear();
}

/// An agent's access stands for those from before its last tick. The first `fixed` accesses stay.
void Memory::remember(std::vector<Access>& accesses, size_t fixed, const Access& access) {
  const Event& event = history_[access.event];
  trial_.budget.spend(accesses.size());
  for (Access& earlier : std::span(accesses).subspan(fixed)) {
    const Event& other = history_[earlier.event];
    if (other.agent != event.agent || other.done == event.done) continue;
    earlier = access;
    return;
  }
  holding_.add(sizeof(Access));
  accesses.push_back(access);
}

Order Memory::check(const Access& earlier, const Visit& visit) {
  const Order order = history_.orderOf(earlier, visit.access, visit.addresses);
  if (order == Order::None) report(FindingKind::Race, earlier, visit);
  if (order == Order::Relaxed) {
    report(FindingKind::WeakOrdering, earlier, visit,
           "a write is published only by relaxed signals or packets, with no release and acquire");
  }
  return order;
}

void Memory::handOver(int event) {
  const int rank = history_[event].rank;
  const int launch = history_[event].launch;
  if (launch > 0 && trial_.plan().contract != Contract::None) checkResult(rank, launch);
  const auto overwrite = [&](const Operand& buffer, const Value& value) {
    const Piece whole{{0, static_cast<int64_t>(buffer.size * trial_.geometry.chunk)}, value};
    write(event, buffer, rank, {&whole, 1});
  };
  overwrite(wholeBuffers_[1], Value());
  overwrite(wholeBuffers_[0], Value::inputOf(rank, launch + 1));
}

void Memory::checkResult(int rank, int launch) {
  if (trial_.plan().outputChunks == 0 && launch == 1) {
    wrongResults_.push_back(
        {-2 - rank, "the collective has no output", {.rank = rank, .detail = "output_chunks is 0"}});
  }
  const int64_t start = startOf(BufferKind::Output, rank, launch);
  const Interval output{start, start + static_cast<int64_t>(trial_.plan().outputChunks * trial_.geometry.chunk)};
  ResultCheck contract(trial_, reduction_, rank, launch);
  std::set<int> blamed;
  forCells(cellsOf(BufferKind::Output, rank), output, [&](const Cell& cell, Interval part) {
    const Event& writer = history_[cell.writes[0].event];
    if (blamed.contains(keyOf(writer))) return;
    std::string fault = contract.faultOf({part.shifted(-start), cell.value.moved(-start)});
    if (fault.empty()) return;
    blamed.insert(keyOf(writer));
    PlanPlace place = writer.byCaller() ? PlanPlace{.rank = rank, .detail = "no operation writes there"}
                                        : placeOf(cell.writes[0], rank, true);
    wrongResults_.push_back({keyOf(writer), std::move(fault), std::move(place)});
  });
}

void Memory::reportWrongResults() const {
  if (valuesInDoubt_) return;
  for (const WrongResult& wrong : wrongResults_) {
    if (!trial_.findings.isNew(FindingKind::WrongResult, wrong.key)) continue;
    trial_.report(FindingKind::WrongResult, wrong.summary, {wrong.place});
  }
}

void Memory::report(FindingKind kind, const Access& earlier, const Visit& visit, const char* summary) {
  const Event& first = history_[earlier.event];
  const Event& second = history_[visit.access.event];
  // A replay runs a launch between its callers' turns, as was meant. Any other race may have gone the wrong way in it.
  if (kind != FindingKind::WeakOrdering && !first.byCaller() && !second.byCaller() && first.launch == second.launch) {
    valuesInDoubt_ = true;
  }
  if (!trial_.findings.isNew(kind, keyOf(first), keyOf(second))) return;
  trial_.report(kind, summary != nullptr ? summary : whyUnordered(first, second),
                {placeOf(earlier, visit.owner, true), placeOf(visit.access, visit.owner, false)});
}

PlanPlace Memory::placeOf(const Access& access, int owner, bool isEarlier) {
  const Event& event = history_[access.event];
  if (event.byCaller()) {
    return {.rank = owner,
            .detail = fmt::format("the caller uses the {} {} launch {}", longNameOf(access.operand->buffer),
                                  isEarlier ? "before" : "after", event.launch + (isEarlier ? 1 : 0))};
  }
  const Slice slice = trial_.operationOf(event.step).slice;
  return trial_.placeOf(event.step,
                        fmt::format("{}{} {}{}{} in launch {}", event.byProxy ? "the proxy " : "",
                                    access.writes ? "writes" : "reads", access.operand->packets ? "packets in " : "",
                                    slice.size > 1 ? fmt::format("slice {} of {} of ", slice.member, slice.size) : "",
                                    describe(*access.operand, owner), event.launch));
}

}  // namespace plan
MSCCLPP_NAMESPACE_END
