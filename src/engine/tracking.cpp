#include "engine/tracking.h"

#include "device/opencl/event.h"
#include "guard/provenance.h"
#include "hooks/opencl/host_ptr.h"
#include "memory/device_cache.h"
#include "memory/settle.h"
#include "os/settings.h"
#include "preload/opencl/contexts.h"

namespace gpuvm::preload {
namespace {

using opencl::api;
using opencl::info;

constexpr size_t smallest_deferred = 64 * KiB;

// The commands that the transfer waits for must get going even if the program is yet to flush them: a fault may
// come first.
bool waits_are_sound(const Transfer& transfer, cl_context context) {
  if (!transfer.waits != !transfer.wait_count) return false;
  for (cl_event event : std::span(transfer.waits, transfer.wait_count)) {
    if (!event || opencl::table_of(event) != opencl::table_of(context) ||
        info<cl_context>(event, CL_EVENT_CONTEXT) != context || opencl::status_of(event) < CL_COMPLETE)
      return false;
    if (opencl::status_of(event) == CL_QUEUED)
      if (auto* queue = info<cl_command_queue>(event, CL_EVENT_COMMAND_QUEUE)) api(queue).clFlush(queue);
  }
  return true;
}

bool fits_object(const Transfer& transfer) {
  const bool is_buffer = info<cl_mem_object_type>(transfer.memory, CL_MEM_TYPE) == CL_MEM_OBJECT_BUFFER;
  if (is_buffer != (transfer.shape != Transfer::Shape::image)) return false;
  // PoCL 3 crashes in the copies that would stand in, if the object lies in another.
  if (transfer.shape != Transfer::Shape::linear)
    return transfer.origin && !info<cl_mem>(transfer.memory, CL_MEM_ASSOCIATED_MEMOBJECT);
  const auto size = info<size_t>(transfer.memory, CL_MEM_SIZE);
  return transfer.offset <= size && transfer.host.payload() <= size - transfer.offset;
}

bool may_track(Range bytes) { return !wrapped::overlaps(bytes) && guard::is_trackable(bytes); }

// Threads, queues and staging take some milliseconds to set up, which a few middling transfers never win back.
bool repays_set_up(size_t payload, const Device& device) {
  const size_t enough_bytes = device.shares_host_memory ? 64 * MiB : 128 * MiB;
  constexpr size_t enough_transfers = 6;
  static constinit std::atomic<size_t> seen = 0;
  if (seen >= enough_bytes) return true;
  seen += std::max(payload, enough_bytes / enough_transfers + 1);
  return payload >= enough_bytes;
}

// Windows that overlap become one array, so that a program which alternates between them keeps one shadow. A
// window that slides along leaves the old ones behind instead.
Range merged_with_overlaps(Range bytes) {
  Range hull = bytes;
  for (const Address end : {bytes.begin, bytes.end - 1})
    if (const std::optional<ArrayEntry> entry = find_array({end, end + 1})) hull = hull.hull(entry->bytes);
  return hull.size() <= 4 * bytes.size() && hull != bytes && may_track(hull) ? hull : bytes;
}

}  // namespace

std::optional<Bypass> bypass_by_size(size_t payload) {
  const Policy policy = settings.policy;
  if (policy == Policy::off) return Bypass::policy_off;
  if (payload <
      (policy == Policy::lazy ? smallest_deferred : smallest_worthwhile(!any_device_has_own_memory())))
    return Bypass::small;
  return {};
}

cl_context context_if_regular(const Transfer& transfer) {
  const opencl::HostLayout& host = transfer.host;
  // A narrow rectangle would have its gaps moved as well.
  if (transfer.irregular || !transfer.memory || !host.rows_are_apart() ||
      host.payload() < host.span().size() / 2)
    return nullptr;
  if (transfer.queue && opencl::table_of(transfer.memory) != opencl::table_of(transfer.queue)) return nullptr;
  auto* const context = info<cl_context>(transfer.memory, CL_MEM_CONTEXT);
  if (!context || !fits_object(transfer)) return nullptr;
  if (!transfer.queue) return context;
  const bool regular = !transfer.is_closed_to_host() &&
                       info<cl_context>(transfer.queue, CL_QUEUE_CONTEXT) == context &&
                       waits_are_sound(transfer, context);
  return regular ? context : nullptr;
}

std::optional<Bypass> bypass_by_policy(const Transfer& transfer, const Device& device) {
  if (settings.policy != Policy::automatic) return {};
  const size_t payload = transfer.host.payload();
  if (payload < smallest_worthwhile(device.shares_host_memory)) return Bypass::small;
  // Such a device gains only by copies that are dropped, as only those into a buffer that exists can be.
  if (device.shares_host_memory && (transfer.shape != Transfer::Shape::linear || !transfer.queue))
    return Bypass::does_not_pay;
  return repays_set_up(payload, device) ? std::nullopt : std::optional(Bypass::small);
}

bool track(Range bytes) {
  const std::optional<ArrayEntry> entry = find_array(bytes);
  if (entry && entry->bytes.contains(bytes)) return !entry->linked;
  if (any_linked_array(bytes) || !may_track(bytes)) return false;
  bytes = merged_with_overlaps(bytes);
  for_each_array(bytes, [](LockedArray& array) {
    if (!array->linked) untrack(array, OnlyCopy::fetch);
  });
  if (!LockedArray::add(bytes, false))
    return find_array(bytes).has_value();  // another thread may have been first
  // Whoever excluded the memory meanwhile found no array to release.
  if (may_track(bytes)) return true;
  release(bytes);
  return false;
}

}  // namespace gpuvm::preload
