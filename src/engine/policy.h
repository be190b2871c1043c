// The `auto` policy. Deferring a transfer is a bet that the host will not need all of it. Each array keeps the
// score of its bets, in bytes of plain transfer, and a new array starts from the score of its call site.
#pragma once

#include "device/device.h"

namespace gpuvm {

enum class Treatment : uint8_t {
  eager,   // move everything now, and protect nothing
  sample,  // defer a part, to learn cheaply
  lazy,
};

// The smallest transfer that could gain from being deferred, on a device of this kind.
constexpr size_t smallest_worthwhile(bool shares_host_memory) {
  return shares_host_memory ? 4 * MiB : 512 * KiB;
}

// The part of these pages that Treatment::sample defers.
Range sample_of(Range pages);

class Habit {
 public:
  // `site` tells apart the places in the program where arrays first meet a device.
  Treatment treat(const Device& device, uint64_t site, Direction direction);

  // After the moves that a deferred transfer itself needed.
  void deferred(Direction direction, size_t bytes);

  void spend(size_t bytes) { spent_ += bytes; }
  void spend_fault();

  // The array is gone: its call site learns how it went.
  void end();

 private:
  void review(Direction next);
  void restart(Treatment treatment);

  uint64_t site_ = 0;
  uint64_t earned_ = 0;
  uint64_t spent_ = 0;
  uint16_t bets_ = 0;  // since the treatment changed, up to a few
  uint16_t rest_ = 0;  // eager transfers before the next trial
  uint8_t failures_ = 0;
  Treatment treatment_ = Treatment::eager;
  bool shares_host_memory_ = false;
  bool first_impression_ = true;
  bool last_was_upload_ = false;
};

}  // namespace gpuvm
