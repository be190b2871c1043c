#include "linked/fast_path.h"

#include "memory/array.h"

namespace gpuvm {
namespace {

uint8_t level(Access access) { return 1 + static_cast<uint8_t>(access); }

}  // namespace

bool FastPath::begin(unsigned device_number, Access access) {
  for (State seen = state_;
       seen.allowed >= level(access) && seen.device_number == device_number && seen.uses < UINT16_MAX;) {
    State next = seen;
    ++next.uses;
    next.writing |= access == Access::write;
    if (state_.compare_exchange_weak(seen, next)) return true;
  }
  return false;
}

std::optional<Access> FastPath::end(unsigned device_number, Device& device) {
  for (State seen = state_; seen.allowed && seen.uses && seen.device_number == device_number;) {
    // The positions go first, so that whoever sees the use ended sees them too. While it is open, the fast path
    // cannot pass to another device.
    const QueuePosition position = device.position();
    raise_to(last_use_, position);
    if (seen.writing) raise_to(last_write_, position);
    State next = seen;
    if (--next.uses == 0) next.writing = false;
    if (state_.compare_exchange_weak(seen, next)) return seen.writing ? Access::write : Access::read;
  }
  return {};
}

void* FastPath::handle(unsigned device_number) const {
  const uint64_t handle = named_buffer_ ^ uint64_t { device_number } << address_bits;
  return handle >> address_bits ? nullptr : reinterpret_cast<void*>(handle);
}

void FastPath::remember(const Replica& replica) {
  const Address handle = address_of(replica.buffer.handle);
  named_buffer_ = handle >> address_bits ? 0 : handle | uint64_t{replica.number} << address_bits;
}

void FastPath::open(const Array& array, const Replica& replica, Access most) {
  const auto in_the_way = [&](const Replica* one) {
    return !one->parts.empty() || !one->queued_uses.empty() || !one->pending.empty() ||
           one->open_uses > (one == &replica ? UINT16_MAX : 0);
  };
  if (array.replicas.find_if(in_the_way) || (array.writing && most != Access::write)) return;
  last_write_ = replica.last_write;
  last_use_ = replica.last_use;
  state_ = {static_cast<uint16_t>(replica.open_uses), ++openings_, static_cast<uint16_t>(replica.number),
            level(most), array.writing};
}

void FastPath::close(Array& array) {
  if (!state_.load().allowed) return;
  const State last = state_.exchange({});
  Replica& replica =
      **array.replicas.find_if([&](const Replica* one) { return one->number == last.device_number; });
  replica.open_uses = last.uses;
  replica.last_write = last_write_;
  replica.last_use = last_use_;
  array.writing = last.writing;
}

}  // namespace gpuvm
