#include "linked/fast_path.h"

namespace gpuvm::linked {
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

void FastPath::remember(unsigned device_number, const void* buffer) {
  const Address handle = address_of(buffer);
  named_buffer_ = handle >> address_bits ? 0 : handle | uint64_t{device_number} << address_bits;
}

void FastPath::open(const Uses& uses, Access most) {
  last_write_ = uses.last_write;
  last_use_ = uses.last_use;
  state_ = {static_cast<uint16_t>(uses.open), ++openings_, static_cast<uint16_t>(uses.device_number),
            level(most), uses.writing};
}

std::optional<FastPath::Uses> FastPath::close() {
  if (!state_.load().allowed) return {};
  const State last = state_.exchange({});
  return Uses{last.device_number, last.uses, last.writing, last_write_, last_use_};
}

}  // namespace gpuvm::linked
