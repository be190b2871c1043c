#include "engine/lazy_copy.h"

#include <tuple>

#include "engine/queue_lock.h"
#include "engine/shadow_copy.h"
#include "memory/array_pins.h"
#include "memory/device_cache.h"
#include "memory/edge_pins.h"
#include "memory/pending_io.h"
#include "memory/provenance.h"
#include "memory/ranges_in_use.h"

namespace gpuvm::engine {
namespace {

// A block is the program's only up to the size that it asked for, so the rest of that page needs no edge.
Range whole_pages_of(Range bytes) {
  if (block_around(bytes).ends_with(bytes)) bytes.end = align_up(bytes.end, os::page_size());
  return bytes.inner(os::page_size());
}

bool fills(Range bytes, const Array& array) {
  return bytes.begin <= array.pages().begin &&
         (bytes.end >= array.pages().end || block_around(bytes).ends_with(bytes));
}

class LazyCopy {
 public:
  LazyCopy(const Copy& copy, CommandStream& stream, Device& device)
      : copy_(copy),
        stream_(stream),
        device_(device),
        bytes_(copy.host.span()),
        whole_pages_(whole_pages_of(bytes_)) {}

  Outcome run(std::optional<DevicesInUse>& devices) {
    if (const Fences earlier = earlier_commands(); !earlier.empty()) {
      devices.reset();  // or another thread's user event, or the end of any context, would wait too
      pending_io::wait_for(earlier);
      if (!stream_.resume(devices, device_) || !suits_callbacks(copy_, device_))
        return {false, Bypass::user_event};
    }

    const Enqueuing enqueuing(stream_.queue);
    QueueLock queue_lock(enqueuing);
    split_ = copy_.linear && !copy_.pageable &&
             (copy_.creates_buffer ? !copy_.closed_to_host : queue_lock || !stream_.in_order);
    if (!split_ || !stream_.in_order) queue_lock.end();
    const bool started = start();
    ++shadowed_copies;
    if (started && !copy_.creates_buffer) devices.reset();
    // A small read that does not block can take a GPU's driver several times as long as one that does. But one
    // that blocks keeps the queue's lock until the kernels before it are over.
    if (started && split_ && !copy_.is_upload())
      copy_edges(copy_, stream_, pages_, copy_.blocking && !device_.shares_host_memory);
    queue_lock.end();

    if (started) {
      outcome_.done = finish();
    } else if (stream_.last) {
      if (!copy_.creates_buffer) devices.reset();
      std::ignore = stream_.last.wait();
    }
    return outcome_;
  }

 private:
  // Those that stand in the way of deferring, and are worth waiting for.
  Fences earlier_commands() const {
    Fences fences;
    // A blocking call would wait for these anyway.
    if (copy_.blocking && stream_.in_order)
      fences = pending_io::fences_of({whole_pages_, copy_.lost_access(), {}, stream_.queue});
    if (!copy_.is_upload() || !is_being_written(pending_io::Kind::edge)) return fences;
    if (const LockedArray array(bytes_);
        array && !array->linked && has_edges_in_shadow(static_cast<ShadowedArray&>(*array)))
      return fences;
    for (FenceRef& fence : pending_io::fences_of({bytes_, Access::write, pending_io::Kind::edge}))
      fences.push_back(std::move(fence));
    return fences;
  }

  bool is_being_written(pending_io::Kind kind) const {
    return !pending_io::busy_part(bytes_, Access::write, kind).empty();
  }

  // For an upload of bytes whose edges are yet to reach the host.
  bool has_edges_in_shadow(const ShadowedArray& array) const {
    const auto is_on_host = [](Run run) { return run.copies & host_copy; };
    return !copy_.blocking && array.last_download.bytes == bytes_ &&
           array.last_download.shadow == array.replica_on(device_) &&
           array.runs.hull_where(whole_pages_, is_on_host).empty();
  }

  // Enqueues all that needs the array's lock. False, with the reason in the outcome, if the driver has to do
  // it.
  bool start() {
    Replica* fresh = nullptr;
    for (;;) {
      size_t size = 0;
      {
        const LockedArray locked(bytes_);
        const bool usable = locked && !locked->linked && locked->bytes.contains(bytes_);
        if (fresh && (!usable || locked->replica_on(device_) || fresh->buffer.size < locked->bytes.size()))
          recycle(*fresh);
        else if (fresh && !adopt_replica(*locked, *fresh))
          return refuse(Bypass::no_device_memory);
        if (!usable) return refuse(Bypass::memory_in_use);
        auto& array = static_cast<ShadowedArray&>(*locked);
        if (!std::exchange(decided_, true) && !decide(array)) return false;
        if (Replica* shadow = array.replica_on(device_)) return enqueue(array, *shadow);
        size = array.bytes.size();
      }
      // Making room locks other arrays.
      fresh = obtain_replica(device_, {size, size + size / 4, true, Shadow::make});
      if (!fresh) return refuse(Bypass::no_device_memory);
    }
  }

  bool refuse(Bypass reason) {
    outcome_.why_not = reason;
    return false;
  }

  bool decide(ShadowedArray& array) {
    if (!may_protect()) return refuse(why_not_protecting());
    treatment_ = array.policy.choose(copy_, device_, array.costs);
    prepare_pages(array, copy_, device_, treatment_);
    return treatment_ != Treatment::direct || refuse(Bypass::does_not_pay);
  }

  // The pages that nobody else needs for now; the rest of the copy becomes its edges.
  Protectable choose_pages(Array& array) const {
    const Range wanted = pages_to_defer(treatment_, whole_pages_);
    Protectable chosen = protectable(array, wanted, copy_.lost_access());
    // After the ranges in use: a command is pending before its caller's range ends.
    if (const Range busy = pending_io::busy_part(chosen.pages, copy_.lost_access()); !busy.empty())
      chosen = {chosen.pages.larger_side_of(busy), Bypass::memory_in_use};
    if (chosen.pages.size() < wanted.size() / 4) chosen.pages = {};
    if (copy_.is_upload() &&
        (is_being_written(pending_io::Kind::ordinary) || is_being_written(pending_io::Kind::linked)))
      chosen = {{}, Bypass::memory_in_use};
    return chosen;
  }

  bool enqueue(ShadowedArray& array, Replica& shadow) {
    const Protectable chosen = choose_pages(array);
    if (chosen.pages.empty()) return refuse(chosen.why_none);
    pages_ = chosen.pages;
    const bool may_keep_edges = !copy_.blocking && pages_ == whole_pages_;
    edges_in_shadow_ = copy_.is_upload() ? is_being_written(pending_io::Kind::edge) : may_keep_edges;
    if (copy_.is_upload() && edges_in_shadow_ && !(may_keep_edges && has_edges_in_shadow(array)))
      return refuse(Bypass::memory_in_use);
    // The edges of a sample are most of the copy, and only a shadow is sure to take them by a pin.
    if (treatment_ == Treatment::sample && (pin_ = array.pin_of(device_, bytes_))) split_ = false;
    const ShadowCopy step{copy_, stream_, array, shadow, pages_, pin_.get(), edges_in_shadow_};
    if (step.would_wait(split_)) return refuse(Bypass::memory_in_use);
    mark_used(array);
    array.last_download = {};
    for (const Run run : array.runs.in(copy_.blocking && !copy_.is_upload() ? pages_ : Range{}))
      if (run.copies & shadow.bit && !(run.copies & host_copy)) earlier_results_.push_back(run.pages);
    for (const Range edge : step.edges()) {
      if (edge.empty()) continue;
      edges_in_use_.add(edge, copy_.host_access());
      to_host(array, edge.outer(os::page_size()), copy_.host_access());
    }
    array.sites.note(copy_.direction, array.bytes, pages_, pages_.size());
    if (!(copy_.is_upload() ? (split_ ? step.upload_split() : step.upload_whole())
                            : (split_ ? step.download_split() : step.download_whole())))
      return refuse(Bypass::irregular_call);
    if (edges_in_shadow_) array.last_download = {bytes_, &shadow};
    array.policy.note_deferred(copy_.direction, pages_.size(), array.costs);
    count(Counter::deferred);
    return true;
  }

  // Does what is left once no lock is held, so that the commands behave like the one call.
  bool finish() {
    stream_.submit();
    if (!copy_.blocking && !stream_.refused) {
      pin_.keep_until(stream_.last);
      if (copy_.is_upload() && edges_in_shadow_) return true;
      for (const Range edge : bytes_.around(pages_))
        pending_io::add({stream_.queue, edge, copy_.host_access(), pending_io::Kind::edge, stream_.last});
      return true;
    }
    if (stream_.last.wait() && !stream_.refused) return true;
    if (!copy_.is_upload()) for_each_array(pages_, [&](LockedArray& array) { undo_download(*array); });
    return false;
  }

  // A read that fails leaves the earlier result, which the shadow may still have. Strictly its bytes are
  // undefined, so they need not abort the program when it looks at them.
  void undo_download(Array& array) const {
    for (const Range pages : earlier_results_)
      std::ignore = try_to_host(array, pages, Access::write, Demand::wanted);
    discard_copies(array, pages_);
  }

  const Copy& copy_;
  CommandStream& stream_;
  Device& device_;
  const Range bytes_, whole_pages_;
  PinInUse pin_;
  RangesInUse edges_in_use_;
  Range pages_;         // that go through the shadow
  bool split_ = false;  // the edges do not
  bool edges_in_shadow_ = false;
  os::Vector<Range> earlier_results_;
  Treatment treatment_ = Treatment::lazy;
  bool decided_ = false;
  Outcome outcome_;
};

}  // namespace

bool suits_callbacks(const Copy& copy, Device& device) {
  return !any_callback_due() || (copy.blocking && device.works_beside_callbacks());
}

void prepare_pages(Array& array, const Copy& copy, Device& device, Treatment treatment) {
  if (device.shares_host_memory) return;
  const Range bytes = copy.host.span();
  if (!copy.is_upload() && !array.populated && !lies_in_block(bytes)) make_huge_if_fresh(bytes);
  // Pinning takes the pages away for a moment. No kernel can be using those that a download is about to fill.
  if (kernels_reach_host_memory && (copy.is_upload() || !fills(bytes, array))) return;
  const Move move = copy.is_upload()               ? Move::upload
                    : treatment == Treatment::lazy ? Move::deferred_download
                                                   : Move::download;
  pin_if_worthwhile(array, device, bytes.inner(os::page_size()), move);
  const bool waits_for_edges = copy.blocking && (treatment == Treatment::lazy || !any_pin(bytes));
  if (!copy.is_upload() && !waits_for_edges && !copy.pageable) pin_edges_if_hot(array, device);
  if (treatment == Treatment::direct) array.moved_unpinned += bytes.size();
}

Outcome copy_lazily(const Copy& copy, CommandStream& stream, Device& device,
                    std::optional<DevicesInUse>& devices) {
  return LazyCopy(copy, stream, device).run(devices);
}

}  // namespace gpuvm::engine
