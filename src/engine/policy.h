// Which copies are worth deferring. Under `auto`, deferring pays only if the host does not need all of the
// bytes afterwards. So each array keeps a score, in bytes of plain transfer, and a new array starts from the
// score of its call site.
#pragma once

#include "engine/copy.h"
#include "memory/array.h"

namespace gpuvm::engine {

enum class Treatment : uint8_t {
  direct,  // move everything now, and protect nothing
  sample,  // defer a part, to learn cheaply
  lazy,
};

// For each device of the program's, before it copies there.
void note_device(bool shares_host_memory);
bool has_discrete_device();

// Set under `auto` for a device whose kernels can follow any pointer. Nothing is deferred from then on.
inline constinit std::atomic<bool> kernels_reach_host_memory = false;

// Why a copy is left to the driver, if it is: first at a glance, then before its array is looked at.
std::optional<Bypass> bypass_by_size(size_t payload);
std::optional<Bypass> bypass_by_device(const Copy& copy, const Device& device);

// Whether gpuvm's staging beats the driver's, on a device with its own memory.
bool is_worth_staging(const Copy& copy);

// The part of a copy's whole pages that is deferred.
Range pages_to_defer(Treatment treatment, Range pages);

// One array's score. Each function takes over the costs that the array has run up since the last.
class AdaptivePolicy {
 public:
  Treatment choose(const Copy& copy, const Device& device, Costs& costs);

  void note_device_copy(size_t bytes);
  // After the moves that a deferred copy itself needed.
  void note_deferred(Direction direction, size_t bytes, Costs& costs);

  // An array that the program keeps never ends. So its call site hears of a loss at once, until it knows
  // better.
  void warn_site(const Costs& costs);

  // The array is gone: its call site learns how it went.
  void end(Costs& costs);

 private:
  void spend(Costs& costs);
  void review(Direction next);
  void restart(Treatment treatment);
  void tell_site();

  uint64_t site_ = 0;
  uint64_t earned_ = 0;
  uint64_t spent_ = 0;
  uint16_t deferrals_ = 0;  // since the treatment changed, up to a few
  uint16_t back_off_ = 0;   // direct copies before the next trial
  uint8_t failures_ = 0;
  Treatment treatment_ = Treatment::direct;
  bool shares_host_memory_ = false;
  bool has_warned_site_ = false, has_told_site_ = false;
  bool last_was_upload_ = false, has_turned_ = false;
};

}  // namespace gpuvm::engine
