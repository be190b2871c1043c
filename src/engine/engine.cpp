// Deciding how a large transfer is made, and seeing it through.
#include <tuple>

#include "device/transfer.h"
#include "engine/device_lock.h"
#include "engine/queue_lock.h"
#include "engine/shadow_copy.h"
#include "engine/tracking.h"
#include "guard/provenance.h"
#include "guard/routine_signals.h"
#include "hooks/opencl/events.h"
#include "memory/device_cache.h"
#include "memory/lifecycle.h"
#include "memory/pending_io.h"
#include "memory/pin.h"
#include "os/settings.h"
#include "preload/loader/unguarded_code.h"
#include "preload/opencl/contexts.h"

namespace gpuvm::preload {
namespace {

using opencl::info;

// From this size on, several threads copying through pinned memory beat the driver by more than the way through
// the shadow costs.
constexpr size_t smallest_staged = 8 * MiB;

class Substitution {
 public:
  Substitution(const Transfer& transfer, Device& device, Chain& chain, RangesInUse& claims, bool direct)
      : transfer_(transfer),
        device_(device),
        chain_(chain),
        in_use_(claims),
        bytes_(transfer.host.span()),
        direct_(direct) {}

  // Enqueues all that needs the array's lock. False, with the reason in `outcome`, if the driver has to do it.
  bool start() {
    Replica* fresh = nullptr;
    for (;;) {
      size_t array_bytes = 0;
      {
        const LockedArray array = LockedArray::find(bytes_);
        const bool usable = array && !array->linked && array->bytes.contains(bytes_);
        if (fresh && (!usable || array->replica_on(device_) || fresh->buffer.size < array->bytes.size()))
          recycle(*fresh);
        else if (fresh && !adopt_replica(*array, *fresh))
          return refuse(Bypass::no_device_memory);
        if (!usable) return refuse(Bypass::memory_in_use);
        if (!decided_ && !decide(*array)) return false;
        if (Replica* shadow = array->replica_on(device_)) return shadow_by(*array, *shadow);
        // Some drivers want room for the gap after a rectangle's last row.
        array_bytes = std::max(array->bytes.size(), array->offsets(bytes_).begin +
                                                        transfer_.host.slices * transfer_.host.slice_pitch);
      }
      // Making room locks other arrays.
      fresh = obtain_replica(device_, array_bytes, treatment_ != Treatment::eager);
      if (!fresh) return refuse(Bypass::no_device_memory);
    }
  }

  Outcome outcome;
  Range pages;

 private:
  bool refuse(Bypass reason) {
    outcome.why_not = reason;
    return false;
  }

  Range whole_pages() const { return bytes_.inner(os::page_size()); }

  bool decide(Array& array) {
    decided_ = true;
    if (!may_protect()) return refuse(Bypass::stepped_down);
    const uint64_t site = address_of(transfer_.caller) * 31 + 2 * (2 * bytes_.size() + transfer_.is_upload());
    if (settings.policy == Policy::automatic)
      treatment_ = array.habit.treat(device_, site, transfer_.direction);
    if (!device_.shares_host_memory && in_flight::busy_part(array.pages(), Access::read).empty()) {
      const bool overwrites = !transfer_.is_upload() && transfer_.host.is_dense();
      pin_if_hot(array, device_, overwrites ? whole_pages() : Range{});
    }
    outcome.pinned = array.pin && transfer_.queue;
    if (treatment_ != Treatment::eager || is_worth_staging()) return true;
    array.note_moved(bytes_.size());
    return refuse(Bypass::does_not_pay);
  }

  // The driver is slow to copy memory into a new object even from pinned pages.
  bool is_worth_staging() const {
    return !device_.shares_host_memory && !outcome.pinned && transfer_.host.is_dense() &&
           bytes_.size() >= (transfer_.queue ? smallest_staged : 0) &&
           (transfer_.is_upload() || transfer_.blocking);
  }

  // The pages that nobody else needs for now; the rest of the transfer becomes its edges.
  Protectable choose_pages(Array& array) const {
    const Range wanted = treatment_ == Treatment::sample ? sample_of(whole_pages()) : whole_pages();
    Protectable chosen = protectable(array, wanted, transfer_.lost_access());
    // After the claims: a command is in flight before its caller's claim ends.
    if (const Range busy = in_flight::busy_part(chosen.pages, transfer_.lost_access()); !busy.empty())
      chosen = {chosen.pages.larger_side_of(busy), Bypass::memory_in_use};
    if (chosen.pages.size() < wanted.size() / 4) chosen.pages = {};
    if (transfer_.is_upload() && !in_flight::busy_part(bytes_, Access::write).empty())
      chosen = {{}, Bypass::memory_in_use};
    return chosen;
  }

  bool shadow_by(Array& array, Replica& shadow) {
    const Protectable chosen = choose_pages(array);
    if (chosen.pages.empty()) return refuse(chosen.why_none);
    pages = chosen.pages;
    mark_used(array);
    const Shadowing step{transfer_, chain_, array,
                         shadow,    pages,  treatment_ == Treatment::eager ? Range{} : pages};
    for (const Range edge : step.edges()) {
      if (edge.empty()) continue;
      in_use_.add(edge, transfer_.host_access());
      to_host(array, edge.outer(os::page_size()), transfer_.host_access());
    }
    array.sites.note(transfer_.direction, step.to_protect.size());
    const auto enqueue = transfer_.is_upload() ? (direct_ ? upload_linear : upload_shaped)
                                               : (direct_ ? download_linear_pages : download_shaped);
    if (!enqueue(step)) return refuse(Bypass::irregular_call);
    if (!transfer_.is_upload() && !transfer_.blocking) pin_edges_if_hot(array, device_);
    if (treatment_ == Treatment::eager) return true;
    array.habit.deferred(transfer_.direction, pages.size());
    count(Counter::deferred);
    return true;
  }

  const Transfer& transfer_;
  Device& device_;
  Chain& chain_;
  RangesInUse& in_use_;
  const Range bytes_;
  const bool direct_;
  Treatment treatment_ = Treatment::lazy;
  bool decided_ = false;
};

// A read that fails leaves its bytes undefined, so they need not abort the program when it looks at them.
void discard_download(Range pages) {
  for_each_array(pages, [&](LockedArray& array) { discard_copies(*array, pages); });
}

// Whether the edges go straight between the host and the program's buffer, and not through the shadow. A new
// buffer may be closed to the host.
bool is_direct(const Transfer& transfer, const Chain& chain, const QueueLock& turn) {
  if (transfer.shape != Transfer::Shape::linear) return false;
  return transfer.queue ? turn || !chain.in_order : !transfer.is_closed_to_host();
}

// Does what is left once no lock is held, and makes the commands behave like the one call.
std::optional<cl_int> finish(const Transfer& transfer, Chain& chain, Range pages) {
  opencl::api(chain.queue).clFlush(chain.queue);
  if (transfer.blocking || chain.refused()) {
    const bool succeeded = chain.last().wait();
    if (!succeeded || chain.refused()) {
      // The gaps between rows are no part of the read, and may be on the device only.
      if (!transfer.is_upload() && transfer.host.is_dense()) discard_download(pages);
      return {};
    }
  } else {
    for (const Range edge : transfer.host.span().around(pages))
      in_flight::add_edge(chain.queue, edge, transfer.host_access(), chain.last());
  }
  if (transfer.event) *transfer.event = present_as(transfer.type, chain.first(), chain.last());
  return CL_SUCCESS;
}

// NOLINTBEGIN(clang-analyzer-core.StackAddressEscape): an Outcome holds no address.

// `admission` ends as soon as the commands that gpuvm's objects depend on are enqueued.
Outcome substitute_in(const Transfer& transfer, Device& device, cl_command_queue queue,
                      std::optional<DevicesInUse>* admission) {
  Chain chain(transfer, queue);
  RangesInUse claims;
  // A blocking call would wait for these anyway.
  if (transfer.blocking && chain.in_order)
    in_flight::wait_in(queue, transfer.host.span().inner(os::page_size()), transfer.lost_access());
  if (transfer.is_upload()) in_flight::wait_for_downloaded_edges(transfer.host.span());
  const Enqueuing enqueuing(queue);
  QueueLock turn(enqueuing);
  const bool direct = is_direct(transfer, chain, turn);
  if (!direct || !chain.in_order) turn.end();
  Substitution substitution(transfer, device, chain, claims, direct);
  const bool started = substitution.start();
  if (admission) admission->reset();
  if (started && direct && !transfer.is_upload()) download_linear_edges(transfer, chain, substitution.pages);
  turn.end();
  if (started)
    substitution.outcome.result = finish(transfer, chain, substitution.pages);
  else
    std::ignore = chain.last().wait();
  return substitution.outcome;
}

}  // namespace

Outcome substitute(const Transfer& transfer) {
  look_for_unguarded_code();
  if (own_counters().stepped_down || in_forked_child()) return {{}, Bypass::stepped_down};
  const guard::DriverScope in_driver;
  cl_context context = context_if_regular(transfer);
  if (!context) return {{}, Bypass::irregular_call};
  const os::CancellationDeferred uncancelled;  // for longer than the admission
  std::optional<DevicesInUse> admission(std::in_place, true);
  if (!*admission) return {{}, Bypass::user_event};
  // The caller defers them only once there are arrays, and this transfer may make the first.
  const guard::RoutineSignalsDeferred handlers_deferred(true);
  Device* device =
      shadow_device(context, transfer.queue ? info<cl_device_id>(transfer.queue, CL_QUEUE_DEVICE) : nullptr);
  if (!device) return {{}, Bypass::irregular_call};
  if (const std::optional<Bypass> reason = bypass_by_policy(transfer, *device)) return {{}, *reason};
  if (!start_runtime()) return {{}, Bypass::stepped_down};
  if (!track(transfer.host.span())) return {{}, Bypass::untracked_memory};
  if (transfer.queue) return substitute_in(transfer, *device, transfer.queue, &admission);
  const BorrowedQueue queue(*device);
  if (!queue) return {{}, Bypass::no_device_memory};
  const DeviceWait waiting;
  return substitute_in(transfer, *device, opencl::queue_of(*queue), nullptr);
}

// NOLINTEND(clang-analyzer-core.StackAddressEscape)

}  // namespace gpuvm::preload
