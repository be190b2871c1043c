#include "engine/shadow_copy.h"

#include "engine/direct_copy.h"
#include "memory/coherence.h"

namespace gpuvm::engine {
namespace {

constexpr size_t max_separate_copies = 8;
constexpr size_t max_pending = 1024;  // each copy looks through them

size_t buffer_offset(const Copy& copy, Address host) { return copy.offset + (host - copy.host.first); }

Counter moved(const Copy& copy) { return copy.is_upload() ? Counter::uploaded : Counter::downloaded; }

// Work that failed would make these commands fail too, and the program has not asked them to wait for it.
void wait_for_shadow(const ShadowCopy& step, Range bytes, Access access) {
  const Range offsets = step.array.offsets(bytes);
  bool any_failed = false;
  step.shadow.for_each_conflict(offsets, access, [&](const Replica::Pending& work) {
    if (work.fence.is_done()) return;
    if (work.fence.has_failed())
      any_failed = true;
    else
      step.stream.wait_for(work.fence);
  });
  if (any_failed && access == Access::write) step.shadow.forget_failed(offsets);
}

void note_use(const ShadowCopy& step, Range bytes, Access access) {
  step.shadow.note(step.array.offsets(bytes), access, step.stream.last, step.stream.in_order_queue());
}

// Between the shadow and the program's buffer: these bytes of a linear copy, or all of any other.
bool copy_on_device(const ShadowCopy& step, Range bytes) {
  bytes = bytes.clip(step.copy.host.span());
  const Range offsets = step.array.offsets(bytes);
  Buffer& shadow = step.shadow.buffer;
  if (!(step.copy.linear ? step.stream.copy_on_device(shadow, offsets.begin,
                                                      buffer_offset(step.copy, bytes.begin), bytes.size())
                         : step.stream.copy_shape(shadow, offsets.begin)))
    return false;
  note_use(step, bytes, step.copy.host_access());
  count(Counter::device_copied, bytes.size());
  step.array.policy.note_device_copy(bytes.size());
  return true;
}

// Keeps what is known of the buffer only if it is still the same buffer, in the same place, and unchanged. Its
// one fence is for all pages, and may be behind a kernel that this copy need not wait for.
void renew_clean_buffer(const ShadowCopy& step) {
  CleanBuffer& clean = step.array.clean;
  const std::optional<BufferVersion> version = step.stream.buffer_version();
  const Address origin = step.copy.host.first - step.copy.offset;
  const bool is_ready =
      clean.ready.is_done() || (clean.queue == step.stream.queue && !clean.ready.has_failed());
  const bool goes_further = clean.cut_at && step.copy.host.span().end > clean.cut_at;
  if (!is_ready || goes_further || clean.buffer != step.copy.buffer || clean.origin != origin ||
      clean.version != version) {
    remove_copies(step.array, clean_copy, OnlyCopy::fetch);
    clean = {version ? step.copy.buffer : nullptr, origin, version.value_or(BufferVersion{}), {}};
  }
}

void note_clean(const ShadowCopy& step) {
  if (!step.array.clean.buffer) return;
  if (const Address end = step.copy.host.span().end; end < step.pages.end) step.array.clean.cut_at = end;
  step.array.clean.ready = step.stream.last;
  step.array.clean.queue = step.stream.in_order_queue();
  for (const Run run : step.array.runs.in(step.pages))
    if (run.copies & step.shadow.bit) step.array.runs.assign(run.pages, run.copies | clean_copy);
}

// Copies the pages that the buffer does not hold already.
void copy_what_changed(const ShadowCopy& step) {
  os::Vector<Range> missing;
  for (const Run run : step.array.runs.in(step.pages)) {
    if (run.copies & clean_copy) continue;
    if (!missing.empty() && (missing.back().end == run.pages.begin || missing.size() == max_separate_copies))
      missing.back().end = run.pages.end;
    else
      missing.push_back(run.pages);
  }
  for (const Range pages : missing) copy_on_device(step, pages);
}

void copy_edge_by_shadow(const ShadowCopy& step, Range edge) {
  const Range offsets = step.array.offsets(edge);
  if (edge.empty() ||
      !copy_host_pinned(step.copy, step.stream, step.shadow.buffer, offsets.begin, edge, step.pinned))
    return;
  note_use(step, edge, step.copy.lost_access());
  count(moved(step.copy), edge.size());
  count(Counter::pinned_moved, step.pinned.part_of(edge, step.copy.direction).size());
}

// The last page of a download, if that fills only a part of it.
Range unfilled_page(const ShadowCopy& step) {
  const bool is_unfilled = !step.copy.is_upload() && step.pages.end > step.copy.host.span().end;
  return is_unfilled ? os::page_at(step.pages.end - 1) : Range{};
}

// Nobody should use the rest of that page, but it keeps its bytes.
bool send_unfilled_page(const ShadowCopy& step) {
  const Range page = unfilled_page(step);
  return page.empty() || to_device(step.array, step.shadow, page, page);
}

}  // namespace

bool ShadowCopy::would_wait(bool split) const {
  if (shadow.pending.size() >= max_pending && shadow.pending[0].is_over()) shadow.forget_finished();
  if (shadow.pending.size() >= max_pending) return true;
  bool waits = false;
  const auto look_at = [&](Range overwritten, bool may_follow_queue) {
    shadow.for_each_conflict(array.offsets(overwritten), Access::write, [&](const Replica::Pending& work) {
      waits = waits || !((may_follow_queue && work.queue == stream.queue) || work.is_over());
    });
  };
  // Whatever else a download conflicts with uses the same host bytes, so the program has put it first.
  for (const Run run : array.runs.in(copy.is_upload() ? pages : unfilled_page(*this)))
    if (!(run.copies & shadow.bit)) look_at(run.pages, copy.blocking);
  if (copy.is_upload() && !split && !edges_in_shadow)
    for (const Range edge : edges()) look_at(edge, true);
  return waits;
}

void copy_edges(const Copy& copy, CommandStream& stream, Range pages, bool blocking) {
  for (const Range edge : copy.host.span().around(pages))
    if (!edge.empty() && stream.copy_host(nullptr, buffer_offset(copy, edge.begin), edge, blocking))
      count(moved(copy), edge.size());
}

bool ShadowCopy::upload_split() const {
  if (!to_device(array, shadow, pages, pages)) return false;
  renew_clean_buffer(*this);
  wait_for_shadow(*this, edges_in_shadow ? copy.host.span() : pages, Access::read);
  copy_what_changed(*this);
  if (!edges_in_shadow) copy_edges(copy, stream, pages, false);
  for (const Range edge : edges())
    if (edges_in_shadow && !edge.empty()) copy_on_device(*this, edge);
  // Something has to carry the event. A marker would wait for all of an out-of-order queue.
  if (!stream.first) copy_on_device(*this, os::page_at(pages.begin));
  stream.note_write();
  ++array.clean.version.writes;
  if (stream.refused) return false;
  note_clean(*this);
  return true;
}

bool ShadowCopy::download_split() const {
  if (!send_unfilled_page(*this)) return false;
  renew_clean_buffer(*this);
  const Range bytes = edges_in_shadow ? copy.host.span() : pages;
  wait_for_shadow(*this, bytes, Access::write);
  if (!copy_on_device(*this, bytes)) return false;
  stream.submit();
  written_on(array, shadow, pages, pages);
  note_clean(*this);
  return true;
}

bool ShadowCopy::upload_whole() const {
  const Range bytes = copy.host.span();
  if (!to_device(array, shadow, pages, pages)) return false;
  wait_for_shadow(*this, edges_in_shadow ? bytes : pages, Access::read);
  if (!edges_in_shadow) {
    for (const Range edge : edges()) wait_for_shadow(*this, edge, Access::write);
    for (const Range edge : edges()) copy_edge_by_shadow(*this, edge);
  }
  const bool enqueued = copy_on_device(*this, bytes);
  // A shape may take several commands, of which the first still reads the shadow.
  if (!enqueued) note_use(*this, bytes, Access::read);
  stream.note_write();
  return enqueued;
}

bool ShadowCopy::download_whole() const {
  if (!send_unfilled_page(*this)) return false;
  const Range bytes = copy.host.span();
  wait_for_shadow(*this, bytes, Access::write);
  if (!copy_on_device(*this, bytes)) return false;
  for (const Range edge : edges()) copy_edge_by_shadow(*this, edge);
  stream.submit();
  written_on(array, shadow, pages, pages);
  return true;
}

}  // namespace gpuvm::engine
