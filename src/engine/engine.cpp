#include "engine/engine.h"

#include "engine/direct_copy.h"
#include "engine/lazy_copy.h"
#include "engine/tracking.h"
#include "memory/block_pool.h"
#include "memory/device_cache.h"
#include "memory/lifecycle.h"
#include "memory/pending_io.h"
#include "signals/postpone.h"

namespace gpuvm::engine {
namespace {

Outcome bypass(Bypass reason) { return {false, reason}; }

std::optional<Bypass> objection_to_deferring(const Copy& copy, Device& device, Level allowed) {
  if (allowed != Level::lazy) return why_not_protecting();
  if (!copy.host.is_dense()) return Bypass::gaps;  // they hold other people's data
  if (kernels_reach_host_memory) return Bypass::kernels_reach_memory;
  if (!suits_callbacks(copy, device)) return Bypass::user_event;
  return {};
}

// Without the pool, a block that is no array yet would be new memory, unless glibc recycles its size.
bool fills_fresh_pages(const Copy& copy) {
  if (copy.is_upload()) return copy.creates_buffer;
  constexpr size_t largest_recycled = 32 * MiB;
  const Range bytes = copy.host.span();
  return !is_tracked(bytes) && ((bytes.size() >= largest_recycled && lies_in_block(bytes)) ||
                                os::resident(bytes) == os::Resident::none);
}

}  // namespace

Outcome substitute(const Copy& copy, CommandStream& stream) {
  if (level == Level::untouched || in_forked_child) return bypass(why_not_protecting());
  if (recording && fills_fresh_pages(copy)) count(Counter::into_fresh_pages, copy.host.payload());
  const DriverScope in_driver;
  if (!copy.host.rows_are_apart() || !stream.is_regular()) return bypass(Bypass::irregular_call);
  const os::CancellationDeferred uncancelled;
  std::optional<DevicesInUse> devices(std::in_place, true);
  if (!*devices) return bypass(Bypass::user_event);
  // The caller postpones them only once there are arrays, and this copy may make the first.
  const SignalsBlocked blocked(unrelayed_signals() | collector_signals);
  Device* device = stream.device();
  if (!device) return bypass(Bypass::irregular_call);
  if (const std::optional<Bypass> reason = bypass_by_device(copy, *device)) return bypass(*reason);
  // A callback of an earlier command may yet read or fill the array, and a blocking call would wait for that
  // too.
  if (any_callback_due() && copy.blocking && !copy.creates_buffer) {
    devices.reset();
    if (!stream.await_turn() || !stream.resume(devices, *device)) return bypass(Bypass::user_event);
  }
  const Range bytes = copy.host.span();
  if (const std::optional<Bypass> objection = objection_to_deferring(copy, *device, level);
      objection && device->shares_host_memory)
    return bypass(*objection);
  // A process that is short of memory is spared the runtime's threads.
  if (!any_arrays() && (copy.pageable ? host_budget(*device) : cache_budget(*device)) < copy.host.payload())
    return bypass(Bypass::no_device_memory);
  if (!start_runtime()) return bypass(Bypass::stepped_down);
  const Level allowed = level_for_now();
  const std::optional<Bypass> objection = objection_to_deferring(copy, *device, allowed);
  const bool may_defer = !objection;
  open_shadow_cache(*device);
  const bool is_tracked = allowed < Level::staged && copy.host.is_dense() &&
                          (!any_callback_due() || device->works_beside_callbacks()) && track(bytes);
  if (is_tracked && !device->shares_host_memory) note_transfer_size(bytes.size());

  std::optional<BorrowedQueue> own_queue;
  if (copy.creates_buffer && !own_queue.emplace(*device)) return bypass(Bypass::no_device_memory);
  stream.open(own_queue ? &**own_queue : nullptr);
  Outcome outcome = objection    ? bypass(*objection)
                    : is_tracked ? copy_lazily(copy, stream, *device, devices)
                                 : bypass(why_not_tracked(bytes));
  if (is_tracked && (!may_defer || (devices && copy.pageable && outcome.why_not == Bypass::no_device_memory)))
    if (const LockedArray array(bytes); array && !array->linked)
      prepare_pages(*array, copy, *device, Treatment::direct);
  if (!outcome.done && !stream.first && !stream.refused && !device->shares_host_memory && may_copy(bytes))
    copy_directly(copy, stream, *device, devices, outcome);
  stream.close(outcome.done);
  return outcome;
}

void note_pinned_copy(const Copy& copy, const Device& device) {
  if (level >= Level::staged || device.shares_host_memory || bypass_by_device(copy, device)) return;
  if (const DriverScope in_driver; start_runtime()) note_transfer_size(copy.host.span().size());
}

void wait_for_downloaded_edges(Range bytes) {
  pending_io::wait_for({bytes, Access::write, pending_io::Kind::edge});
}

void count_copy(Direction direction, size_t payload, const Outcome& outcome) {
  const bool up = direction == Direction::upload;
  count(Counter::transfers);
  count(up ? Counter::upload_requested : Counter::download_requested, payload);
  if (outcome.done && !outcome.is_direct) return;
  count(up ? Counter::uploaded : Counter::downloaded, payload);
  count(outcome.why_not, payload);
  if (outcome.is_direct) count(Counter::direct, payload);
  if (outcome.pinned) count(Counter::pinned_moved, outcome.pinned);
}

}  // namespace gpuvm::engine
