// SPDX-License-Identifier: MIT
// The send/recv protocol: one end of one ring between two ranks.
//
// Each ordered pair of ranks has a mailbox and some lanes, all rings of slots in the receiver's scratch. Every message
// takes the mailbox's next slot, for an envelope with its size and, if it is small, for its data as packets. A larger
// one is cut into chunks, each of which takes the next slot of its lane. The cut depends on the size alone.
//
// Who writes: only the sender writes slots. Each end counts the slots it is done with, and is the only writer of the
// copy of that count on the other rank. In a launch one block serves an end; launches follow each other.
// What orders it: in a lane, a block barrier after the copy, a system-scope release of the count, an acquire of it by
// the other end, and a block barrier before its copy. In the mailbox nothing has to: data and flag are one atomic
// access, and the flag is the number of the message.
// When a slot is free: once the receiver's count has passed it. In a lane that count is released and acquired as
// above. In the mailbox it is relaxed: it is stored only after every packet has been seen with its flag, so none of
// those loads can have read a later message.
// Why no old packet passes for new: flags repeat after 2^31 messages, and every 2^30 the sender fills each slot whole.
// Why a mismatch is found: the mailbox takes one slot a message whatever the sizes, so the receiver always gets to
// compare the first envelope that differs. Until then it copies by its own sizes, and so within its own buffers.
#pragma once

#include "ext/collectives/device/lane.hpp"
#include "ext/collectives/transfers/parcel.hpp"

MSCCLPP_NAMESPACE_BEGIN
namespace builtin {

/// A queue's way through its mailbox, or through one of its lanes, a slot at a time. No method waits. One thread makes
/// all calls, and hands the copying to its block. It has no constructor, so that it can live in shared memory.
class Flow {
 public:
  /// `ring` is a lane, or `layout.lanes` for the mailbox.
  MSCCLPP_DEVICE_INLINE void start(const TransferTeam& team, const Message* messages, Queue queue, uint32_t ring) {
    next_ = queue.begin;
    begin_ = queue.begin;
    end_ = queue.end;
    ring_ = static_cast<uint16_t>(ring);
    peer_ = queue.peer;
    role_ = queue.role;
    isMailbox_ = ring == team.layout.lanes;
    isBusy_ = false;
    position_ = arch::load<uint64_t>(&ownEnd(team, ring_).position);
    if (isMailbox_) {
      atomicStore<uint64_t, scopeDevice>(&ownEnd(team, ring_).atLaunch, position_, memoryOrderRelaxed);
    } else {
      seekChunk(messages);
    }
  }

  /// For a ring that another block serves.
  MSCCLPP_DEVICE_INLINE void skip() {
    next_ = 0;
    end_ = 0;
    isBusy_ = false;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isDone() const { return next_ == end_; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isBusy() const { return isBusy_; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isMailbox() const { return isMailbox_; }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isSend() const { return role_ == Role::Send; }

  /// Takes the next slot if the peer has made it ready; a sender then posts its envelope. After true the flow is busy
  /// until complete(). A receiver that finds the envelope of another size records the fault, and returns false.
  MSCCLPP_DEVICE_INLINE bool tryTake(const TransferTeam& team, const Message* messages) {
    isBusy_ = isMailbox_ ? tryMailbox(team, messages[next_].label) : isLaneReady(team);
    return isBusy_;
  }

  /// What the block has to do for a busy lane.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE Move move(const TransferTeam& team, const Message* messages) const {
    const Message& message = messages[next_];
    const auto bytes = static_cast<uint32_t>(bytesWithin(message.label.bytes(), offset_, message.chunkBytes));
    return {role_ == Role::Send ? laneSlot(team) : message.target + offset_,
            role_ == Role::Receive ? laneSlot(team) : message.source + offset_, bytes};
  }

  /// What the block has to do for a busy mailbox.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE Parcel parcel(const TransferTeam& team, const Message* messages) const {
    const Message& message = messages[next_];
    const bool scrubs = isSend() && position_ % MessagesPerScrub < TransferLayout::MailboxSlots;
    return {.message = &message,
            .packets = envelope(team) + TransferLayout::EnvelopeBytes / sizeof(WidePacket),
            .flag = flag(),
            .bytes = message.lanes == 0 ? static_cast<uint32_t>(message.label.bytes()) : 0,
            .packetCount = scrubs ? team.layout.mailboxTiles * WarpThreads : 0,
            .peer = peer_,
            .number = position_ & NumberMask};
  }

  /// Hands the slot to the peer. Called after a block barrier that follows the block's work on it.
  MSCCLPP_DEVICE_INLINE void complete(const TransferTeam& team, const Message* messages) {
    isBusy_ = false;
    ++position_;
    if (isMailbox_) {
      if (!isSend()) atomicStore(&peerEnd(team).peerPosition, position_, memoryOrderRelaxed);
      ++next_;
    } else {
      if (role_ != Role::Copy) atomicStore(&peerEnd(team).peerPosition, position_, memoryOrderRelease);
      const Message& message = messages[next_];
      offset_ += uint64_t{message.lanes} * message.chunkBytes;
      if (offset_ >= message.label.bytes()) {
        ++next_;
        seekChunk(messages);
      }
    }
    arch::store(&ownEnd(team, ring_).position, position_);
  }

  /// The message that the flow is stuck at. The wait is noted too.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE Observation observe(const TransferTeam& team, const Message* messages) const {
    noteWaitFor(team, peer_);
    const auto first = atomicLoad<uint64_t, scopeDevice>(&ownEnd(team, team.layout.lanes).atLaunch, memoryOrderRelaxed);
    return {isSend() ? WaitKind::Send : WaitKind::Receive, peer_, messages[next_].label.word,
            (first + next_ - begin_) & NumberMask};
  }

 private:
  static constexpr uint64_t MessagesPerScrub = uint64_t{1} << 30U;
  /// Errors number messages as they do calls.
  static constexpr uint64_t NumberMask = detail::CallDigest::PayloadMask;

  [[nodiscard]] MSCCLPP_DEVICE_INLINE static RingEnd& endIn(char* scratch, const TransferLayout& layout, uint32_t peer,
                                                            bool sends, uint32_t ring) {
    auto* ends = reinterpret_cast<RingEnd*>(scratch + TransferLayout::EndsOffset);
    return ends[(2 * peer + (sends ? 1 : 0)) * (layout.lanes + 1) + ring];
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE RingEnd& ownEnd(const TransferTeam& team, uint32_t ring) const {
    return endIn(team.own, team.layout, peer_, isSend(), ring);
  }
  [[nodiscard]] MSCCLPP_DEVICE_INLINE RingEnd& peerEnd(const TransferTeam& team) const {
    return endIn(team.scratch[peer_], team.layout, team.rank, !isSend(), ring_);
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE char* receiverScratch(const TransferTeam& team) const {
    return isSend() ? team.scratch[peer_] : team.own;
  }

  /// The sender's place among the receiver's peers.
  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t senderIndex(const TransferTeam& team) const {
    const int sender = isSend() ? team.rank : peer_;
    const int receiver = isSend() ? peer_ : team.rank;
    return sender < receiver ? sender : sender - 1;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE char* laneSlot(const TransferTeam& team) const {
    const TransferLayout& layout = team.layout;
    const uint32_t slot = (senderIndex(team) * layout.lanes + ring_) * layout.laneSlots +
                          (static_cast<uint32_t>(position_) & (layout.laneSlots - 1));
    const uint32_t offset = layout.stagingOffset + slot * layout.laneSlotBytes;
    return receiverScratch(team) + offset;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE WidePacket* envelope(const TransferTeam& team) const {
    constexpr uint32_t Slots = TransferLayout::MailboxSlots;
    const uint32_t slot = senderIndex(team) * Slots + static_cast<uint32_t>(position_) % Slots;
    const uint32_t offset = team.layout.mailboxesOffset + slot * team.layout.mailboxSlotBytes();
    return reinterpret_cast<WidePacket*>(receiverScratch(team) + offset);
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE uint32_t flag() const { return static_cast<uint32_t>(position_) | 1U << 31U; }

  /// Goes on to the first message from here that has a chunk for this lane.
  MSCCLPP_DEVICE_INLINE void seekChunk(const Message* messages) {
    MSCCLPP_NO_UNROLL
    while (!isDone() && ring_ >= messages[next_].lanes) ++next_;
    if (!isDone()) offset_ = uint64_t{ring_} * messages[next_].chunkBytes;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool isLaneReady(const TransferTeam& team) const {
    if (role_ == Role::Copy) return true;
    const uint64_t other = atomicLoad(&ownEnd(team, ring_).peerPosition, memoryOrderAcquire);
    return isSend() ? position_ - other < team.layout.laneSlots : position_ != other;
  }

  [[nodiscard]] MSCCLPP_DEVICE_INLINE bool tryMailbox(const TransferTeam& team, detail::TransferLabel label) const {
    if (isSend()) {
      const uint64_t received = atomicLoad(&ownEnd(team, ring_).peerPosition, memoryOrderRelaxed);
      if (position_ - received >= TransferLayout::MailboxSlots) return false;
      envelope(team)->write({detail::lowWord(label.word), detail::highWord(label.word), 0, 0}, flag());
      return true;
    }
    uint4 payload{};
    if (envelope(team)->readOnce(flag(), payload)) return false;
    const detail::TransferLabel sent{detail::joinWords(payload.x, payload.y)};
    if (sent.bytes() == label.bytes()) return true;
    Watch watch = team.watch(peer_);
    watch.call = position_ & NumberMask;
    detail::recordFault(watch, WaitStatus::Mismatched, {WaitKind::Receive, peer_, label.word, sent.word});
    return false;
  }

  uint64_t position_;
  uint64_t offset_;  ///< Of a lane's next chunk in its message.
  uint16_t next_;
  uint16_t begin_;
  uint16_t end_;
  uint16_t ring_;
  uint8_t peer_;
  Role role_;
  bool isMailbox_;
  bool isBusy_;
};

}  // namespace builtin
MSCCLPP_NAMESPACE_END
