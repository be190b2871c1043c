#include "memory/pins.h"

#include "memory/pending_io.h"
#include "memory/pinning.h"
#include "memory/running_kernels.h"
#include "os/headroom.h"
#include "os/launcher.h"
#include "os/process.h"
#include "os/range_map.h"
#include "os/settings.h"
#include "os/thread.h"
#include "os/workers.h"

namespace gpuvm {

struct Pin {
  Pin(Device& device, const Pinning& made) : visit(device), pinning(made) {}

  DeviceVisit visit;
  Pinning pinning;
  std::atomic<unsigned> owners = 1;  // the table is one
  uint64_t used_ns = os::now_ns();
  Fences last_commands;
};

namespace {

constexpr size_t most_pins = 4096;               // each alias is a mapping
constexpr size_t most_retired_bytes = 64 * MiB;  // the program may have freed them, but Linux cannot

constinit os::Mutex mutex(os::Rank::pins);
constinit os::RangeMap pins;
constinit os::NeverDestroyed<os::Vector<Pin*>> retired;
constinit bool is_undoing = false;
constinit std::atomic<size_t> pin_count = 0, retired_bytes = 0;
constinit std::atomic<uint64_t> purges = 0;

// Fixed parts, since a rank could not give back the pins of blocks that are in use.
size_t own_budget() { return pin_budget() / os::placement().local_ranks; }

Pin* lowest_pin(Range bytes) {
  const auto entry = in_forked_child || pins.empty() ? std::nullopt : pins.first_in(bytes);
  return entry ? reinterpret_cast<Pin*>(entry->value) : nullptr;
}

void undo(Pin& pin) {
  const Range pages = pin.pinning.pinned.pages;
  undo_pinning(*pin.visit, pin.pinning);
  pinned_bytes -= pages.size();
  --pin_count;
  os::destroy(&pin);
}

// One worker does them all, or they would queue up inside the driver and leave none for faults.
void undo_retired(Job&) {
  for (;;) {
    os::Vector<Pin*> batch;
    {
      const os::Locked locked(mutex);
      if (!(is_undoing = !retired->empty())) return;
      std::swap(batch, *retired);
    }
    for (const Pin* pin : batch) pending_io::wait_for(pin->last_commands);
    await_quiet_moment();
    for (Pin* pin : batch) {
      retired_bytes -= pin->pinning.pinned.pages.size();
      undo(*pin);
    }
  }
}

void let_go(Pin* pin) {
  if (!pin || --pin->owners > 0) return;
  static constinit Job job{undo_retired};
  const os::Locked locked(mutex);
  retired->push_back(pin);
  retired_bytes += pin->pinning.pinned.pages.size();
  if (!std::exchange(is_undoing, true)) dispatch(job);
}

template <class Predicate>
void retire_if(Range bytes, Predicate matches) {
  while (lowest_pin(bytes)) {
    Pin* pin = nullptr;
    {
      const os::Locked locked(mutex);
      if (!(pin = lowest_pin(bytes))) return;
      bytes.begin = pin->pinning.pinned.pages.end;
      if (!matches(*pin)) continue;
      pins.erase(pin->pinning.pinned.pages);
    }
    let_go(pin);
  }
}

// Work that is under way may yet add a pin.
template <class Count>
void retire_until_zero(const std::atomic<Count>& count, const Device* only) {
  const Hurry hurry;
  for (Count before = count, left = 0; (left = count) > 0; before = left) {
    if (left < before) note_progress();
    retire_if(Range::everything(), [&](const Pin& pin) { return !only || &*pin.visit == only; });
    os::pause_after(0);
  }
}

}  // namespace

PinInUse::PinInUse(const Device& device, Range bytes) {
  if (!any_pin(bytes)) return;
  const os::Locked locked(mutex);
  if (Pin* pin = lowest_pin(bytes); pin && &*pin->visit == &device) {
    ++(pin_ = pin)->owners;
    pin->used_ns = os::now_ns();
  }
}

PinInUse::~PinInUse() { let_go(pin_); }

void PinInUse::keep_until(const FenceRef& fence) const {
  if (!pin_ || !fence) return;
  const os::Locked locked(mutex);
  Fences& commands = pin_->last_commands;
  // They finish roughly in order, and asking the driver has a price.
  commands.erase(commands.begin(), std::ranges::find_if_not(commands, &FenceRef::is_over));
  commands.push_back(fence);
}

Pinned PinInUse::get() const { return pin_ ? pin_->pinning.pinned : Pinned{}; }

size_t pin_budget() {
  static constinit std::atomic<size_t> share_of_machine = 0;
  if (const size_t chosen = settings.pin_budget; chosen != Settings::by_machine) return chosen;
  if (!share_of_machine) share_of_machine = os::memory_installed() / 4;
  return share_of_machine;
}

// An alias takes address space that the program may need.
bool can_pin(const Device& device, size_t bytes) {
  return !device.shares_host_memory && device.pin_credit > 0 && pin_count < most_pins &&
         retired_bytes <= most_retired_bytes && !is_barred_from(Level::pinned) &&
         pinned_bytes + bytes <= own_budget() && !os::address_space_is_limited() && !os::data_is_limited();
}

void pin(Device& device, Range pages, os::Protection after) {
  const uint64_t purges_before = purges;
  const bool allowed = (pinned_bytes += pages.size()) <= own_budget() && !is_barred_from(Level::pinned);
  const std::optional<Pinning> made = allowed ? pin_and_move(device, pages, after) : std::nullopt;
  if (!made) return void(pinned_bytes -= pages.size());
  ++pin_count;
  Pin* const fresh = os::create<Pin>(device, *made);
  {
    const os::Locked locked(mutex);
    // A fork meanwhile may have left the process copies of the pages.
    if (purges == purges_before && !pins.first_in(pages) && pins.insert({pages, address_of(fresh)})) return;
  }
  let_go(fresh);
}

bool any_pin(Range bytes) { return lowest_pin(bytes); }

void retire_pins(Range bytes) {
  retire_if(bytes, [](const Pin&) { return true; });
}

void retire_all_pins() {
  if (in_forked_child) return;
  {
    const os::Locked locked(mutex);
    ++purges;
  }
  retire_pins(Range::everything());
}

void retire_pins_unused_for(uint64_t ns) {
  retire_if(Range::everything(), [&](const Pin& pin) { return os::now_ns() - pin.used_ns >= ns; });
}

void await_unpinning() { retire_until_zero(pinned_bytes, nullptr); }

void await_visits(Device* only) { retire_until_zero(only ? only->visitors : DeviceVisit::all, only); }

}  // namespace gpuvm
