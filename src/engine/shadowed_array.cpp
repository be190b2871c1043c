#include "engine/shadowed_array.h"

#include "device/transfer.h"
#include "memory/audit.h"

namespace gpuvm::engine {
namespace {

// False if some of that work has neither succeeded nor failed: the driver may have refused to wait.
bool await_end(Replica& shadow, Range offsets, Access access) {
  bool over = true;
  if (!shadow.await(offsets, access))
    shadow.for_each_conflict(offsets, access, [&](const Replica::Pending& work) { over &= work.is_over(); });
  return over;
}

bool is_undefined(const Replica& shadow, Range offsets) {
  while (const Replica::Pending* failed = shadow.pending.find_if([&](const Replica::Pending& work) {
    return work.access == Access::write && work.offsets.contains(offsets.begin) && work.fence.has_failed();
  }))
    offsets.begin = failed->offsets.end;
  return offsets.empty();
}

}  // namespace

bool ShadowedArray::upload(Replica& shadow, size_t offset, Range host, bool pinned) {
  const Range part{offset, offset + host.size()};
  if (!await_end(shadow, part, Access::write)) return false;
  shadow.forget_failed(part);
  return transfer(shadow.buffer, Direction::upload, offset, host, pinned);
}

// The program's event has told it of a download that failed. Those bytes are undefined, so any will do.
bool ShadowedArray::download(Replica& shadow, size_t offset, Range into, bool pinned) {
  const Range part{offset, offset + into.size()};
  if (!await_end(shadow, part, Access::read)) return false;
  if (transfer(shadow.buffer, Direction::download, offset, into, pinned)) return true;
  if (!is_undefined(shadow, part)) return false;
  static constinit std::atomic<bool> said = false;
  if (!said.exchange(true))
    os::say("a download into the array at ", bytes, " failed, and its bytes are undefined");
  return true;
}

// They may be behind a long kernel, which a fault on the pages beside them must not wait for.
Fences ShadowedArray::unfinished_writers(Range part) const {
  Fences writers;
  for (const Replica* shadow : replicas)
    shadow->for_each_conflict(offsets(part.clip(pages())), Access::read, [&](const Replica::Pending& work) {
      if (!work.is_over()) writers.push_back(work.fence);
    });
  return writers;
}

void ShadowedArray::on_unlock() {
  if (os::checks_enabled && audits_are_wanted && !clean.buffer)
    os::check(runs.hull_where(pages(), [](Run run) { return run.copies & clean_copy; }).empty(),
              "no page counts on a clean buffer that is gone");
}

}  // namespace gpuvm::engine
