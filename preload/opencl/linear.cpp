#include "device/opencl/device.h"
#include "engine/shadow_copy.h"
#include "hooks/opencl/versions.h"
#include "memory/coherence.h"

namespace gpuvm::preload {
namespace {

using opencl::Api;

constexpr size_t max_separate_copies = 8;

size_t buffer_offset(const Transfer& transfer, Address host) {
  return transfer.offset + (host - transfer.host.first);
}

// Keeps what is known of the buffer only if it is still the same buffer, in the same place, and unchanged.
void renew_mirror(const Shadowing& step, std::optional<stamps::Stamp> stamp) {
  CleanBuffer& mirror = step.array.mirror;
  const Address origin = step.transfer.host.first - step.transfer.offset;
  if (mirror.buffer == step.transfer.memory && mirror.origin == origin && mirror.stamp == stamp) return;
  remove_copies(step.array, clean_copy, OnlyCopy::fetch);
  mirror = {stamp ? step.transfer.memory : nullptr, origin, stamp.value_or(stamps::Stamp{}), {}};
}

void note_mirrored(const Shadowing& step) {
  if (!step.array.mirror.buffer) return;
  step.array.mirror.ready = step.chain.last();
  for (const Run run : step.array.runs.in(step.pages))
    if (run.copies & step.shadow.bit) step.array.runs.assign(run.pages, run.copies | clean_copy);
}

void copy(const Shadowing& step, Range pages) {
  const size_t in_shadow = step.array.offsets(pages).begin;
  const size_t in_buffer = buffer_offset(step.transfer, pages.begin);
  cl_mem shadow = opencl::memory_of(step.shadow.buffer);
  cl_mem buffer = step.transfer.memory;
  const bool enqueued =
      step.transfer.is_upload()
          ? step.chain.add<&Api::clEnqueueCopyBuffer>(shadow, buffer, in_shadow, in_buffer, pages.size())
          : step.chain.add<&Api::clEnqueueCopyBuffer>(buffer, shadow, in_buffer, in_shadow, pages.size());
  if (!enqueued) return;
  step.shadow.note(step.array.offsets(pages), step.transfer.host_access(), step.chain.last());
  step.note_device_copy(pages.size());
}

// Copies the pages that the buffer does not hold already.
void copy_what_changed(const Shadowing& step) {
  const auto is_missing = [](Run run) { return !(run.copies & clean_copy); };
  os::Vector<Range> missing;
  for (const Run run : step.array.runs.in(step.pages)) {
    if (!is_missing(run)) continue;
    if (!missing.empty() && (missing.back().end == run.pages.begin || missing.size() == max_separate_copies))
      missing.back().end = run.pages.end;
    else
      missing.push_back(run.pages);
  }
  for (const Range pages : missing) copy(step, pages);
}

}  // namespace

bool upload_linear(const Shadowing& step) {
  const Transfer& transfer = step.transfer;
  if (!to_device(step.array, step.shadow, step.pages, step.to_protect)) return false;
  renew_mirror(step, stamps::of(transfer.memory));
  step.chain.wait_also_for(step.array.mirror.ready);
  step.wait_for_shadow(step.pages, Access::read);
  copy_what_changed(step);
  for (const Range edge : step.edges())
    if (!edge.empty() &&
        step.chain.add<&Api::clEnqueueWriteBuffer>(
            transfer.memory, CL_FALSE, buffer_offset(transfer, edge.begin), edge.size(), edge.data()))
      count(Counter::uploaded, edge.size());
  if (step.chain.first()) {
    stamps::note_write(transfer.memory);
    step.array.mirror.stamp = stamps::after_write(step.array.mirror.stamp);
  } else {
    step.chain.add<&Api::clEnqueueMarkerWithWaitList>();
  }
  if (step.chain.refused()) return false;
  note_mirrored(step);
  return true;
}

bool download_linear_pages(const Shadowing& step) {
  renew_mirror(step, stamps::of(step.transfer.memory));
  // An earlier upload to other pages may not be over, and the mirror has one fence for all.
  step.chain.wait_also_for(step.array.mirror.ready);
  step.wait_for_shadow(step.pages, Access::write);
  copy(step, step.pages);
  if (step.chain.refused()) return false;
  opencl::api(step.chain.queue).clFlush(step.chain.queue);
  written_on(step.array, step.shadow, step.pages, step.to_protect);
  note_mirrored(step);
  return true;
}

// A small read that does not block can take a driver several times as long as one that does.
void download_linear_edges(const Transfer& transfer, Chain& chain, Range pages) {
  for (const Range edge : transfer.host.span().around(pages))
    if (!edge.empty() &&
        chain.add<&Api::clEnqueueReadBuffer>(transfer.memory, transfer.blocking,
                                             buffer_offset(transfer, edge.begin), edge.size(), edge.data()))
      count(Counter::downloaded, edge.size());
}

}  // namespace gpuvm::preload
