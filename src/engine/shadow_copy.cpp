#include "engine/shadow_copy.h"

#include "memory/coherence.h"

namespace gpuvm::engine {
namespace {

constexpr size_t max_separate_copies = 8;

size_t buffer_offset(const Copy& copy, Address host) { return copy.offset + (host - copy.host.first); }

Counter moved(const Copy& copy) { return copy.is_upload() ? Counter::uploaded : Counter::downloaded; }

void wait_for_shadow(const ShadowCopy& step, Range bytes, Access access) {
  step.shadow.for_each_conflict(step.array.offsets(bytes), access,
                                [&](const Replica::Pending& work) { step.stream.wait_for(work.fence); });
}

// Between the shadow and the program's buffer: these bytes of a linear copy, or all of any other.
bool copy_on_device(const ShadowCopy& step, Range bytes) {
  const Range offsets = step.array.offsets(bytes);
  Buffer& shadow = step.shadow.buffer;
  if (!(step.copy.linear ? step.stream.copy_on_device(shadow, offsets.begin,
                                                      buffer_offset(step.copy, bytes.begin), bytes.size())
                         : step.stream.copy_shape(shadow, offsets.begin)))
    return false;
  step.shadow.note(offsets, step.copy.host_access(), step.stream.last);
  count(Counter::device_copied, bytes.size());
  step.array.policy.note_device_copy(bytes.size());
  return true;
}

// Keeps what is known of the buffer only if it is still the same buffer, in the same place, and unchanged. Its
// one fence is for all pages, so an earlier upload to others may not be over.
void renew_clean_buffer(const ShadowCopy& step) {
  CleanBuffer& clean = step.array.clean;
  const std::optional<BufferVersion> version = step.stream.buffer_version();
  const Address origin = step.copy.host.first - step.copy.offset;
  if (clean.buffer != step.copy.buffer || clean.origin != origin || clean.version != version) {
    remove_copies(step.array, clean_copy, OnlyCopy::fetch);
    clean = {version ? step.copy.buffer : nullptr, origin, version.value_or(BufferVersion{}), {}};
  }
  step.stream.wait_for(clean.ready);
}

void note_clean(const ShadowCopy& step) {
  if (!step.array.clean.buffer) return;
  step.array.clean.ready = step.stream.last;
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
  if (edge.empty() || !step.stream.copy_host(&step.shadow.buffer, offsets.begin, edge, false)) return;
  step.shadow.note(offsets, step.copy.lost_access(), step.stream.last);
  count(moved(step.copy), edge.size());
}

}  // namespace

// A small read that does not block can take a driver several times as long as one that does.
void copy_edges(const Copy& copy, CommandStream& stream, Range pages) {
  const bool blocking = copy.blocking && !copy.is_upload();
  for (const Range edge : copy.host.span().around(pages))
    if (!edge.empty() && stream.copy_host(nullptr, buffer_offset(copy, edge.begin), edge, blocking))
      count(moved(copy), edge.size());
}

bool ShadowCopy::upload_split() const {
  if (!to_device(array, shadow, pages, to_protect)) return false;
  renew_clean_buffer(*this);
  wait_for_shadow(*this, pages, Access::read);
  copy_what_changed(*this);
  copy_edges(copy, stream, pages);
  // Something has to carry the event. A marker would wait for all of an out-of-order queue.
  if (!stream.first) copy_on_device(*this, os::page_at(pages.begin));
  stream.note_write();
  ++array.clean.version.writes;
  if (stream.refused) return false;
  note_clean(*this);
  return true;
}

bool ShadowCopy::download_split() const {
  renew_clean_buffer(*this);
  wait_for_shadow(*this, pages, Access::write);
  if (!copy_on_device(*this, pages)) return false;
  stream.submit();
  written_on(array, shadow, pages, to_protect);
  note_clean(*this);
  return true;
}

bool ShadowCopy::upload_whole() const {
  const Range bytes = copy.host.span();
  if (!to_device(array, shadow, pages, to_protect)) return false;
  wait_for_shadow(*this, pages, Access::read);
  for (const Range edge : edges()) wait_for_shadow(*this, edge, Access::write);
  for (const Range edge : edges()) copy_edge_by_shadow(*this, edge);
  const bool enqueued = copy_on_device(*this, bytes);
  // A shape may take several commands, of which the first still reads the shadow.
  if (!enqueued) shadow.note(array.offsets(bytes), Access::read, stream.last);
  stream.note_write();
  return enqueued;
}

bool ShadowCopy::download_whole() const {
  const Range bytes = copy.host.span();
  wait_for_shadow(*this, bytes, Access::write);
  if (!copy_on_device(*this, bytes)) return false;
  for (const Range edge : edges()) copy_edge_by_shadow(*this, edge);
  stream.submit();
  written_on(array, shadow, pages, to_protect);
  return true;
}

}  // namespace gpuvm::engine
