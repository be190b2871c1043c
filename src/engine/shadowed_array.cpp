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

}  // namespace

bool ShadowedArray::upload(Replica& shadow, size_t offset, Range host, Pinned pinned) {
  const Range part{offset, offset + host.size()};
  if (!await_end(shadow, part, Access::write)) return false;
  shadow.forget_failed(part);
  return transfer(shadow.buffer, Direction::upload, offset, host, pinned);
}

// The program's event has told it of a download that failed. Those bytes are undefined, so the shadow's will
// do. But with the device gone, a driver may report a finished download as failed, and the host's bytes are
// stale.
bool ShadowedArray::download(Replica& shadow, size_t offset, Range into, Pinned pinned) {
  const Range part{offset, offset + into.size()};
  return await_end(shadow, part, Access::read) &&
         transfer(shadow.buffer, Direction::download, offset, into, pinned);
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
  policy.warn_site(costs);
  if (os::checks_enabled && audits_are_wanted && !clean.buffer)
    os::check(runs.hull_where(pages(), [](Run run) { return run.copies & clean_copy; }).empty(),
              "no page counts on a clean buffer that is gone");
}

}  // namespace gpuvm::engine
