#include "linked/uses.h"

#include <tuple>

#include "device/transfer.h"
#include "linked/edges.h"
#include "linked/parts.h"
#include "memory/loans.h"

namespace gpuvm {
namespace {

Replica::Part* open_part(const Replica& replica, Range bytes) {
  return replica.parts.find_if([&](const Replica::Part& part) { return part.bytes == bytes; });
}

// One buffer may be linked on several devices of a context, whose queues know nothing of each other.
bool await_aliases(Array& array, const Replica& replica, Use use) {
  const bool changes = use.usage != Usage::read || lacks(array, replica, use.bytes) || has_edges(array);
  return std::ranges::all_of(array.replicas, [&](Replica* other) {
    return !other->is_alias_of(replica) ||
           other->await(array.offsets(use.bytes), changes ? Access::write : Access::read);
  });
}

// Uploads go in another queue. Commands that failed are over too, and were no use of this array's.
void await_commands_before_link(Array& array, const Replica& replica) {
  const DeviceWait waiting;
  for (Replica* sharer : array.replicas)
    if (const QueuePosition earlier = sharer->shares_buffer(replica) ? std::exchange(sharer->linked_at, 0) : 0)
      std::ignore = sharer->device().wait_for(earlier);
}

// All that a use of these bytes may copy or protect.
Range reach_of(const Array& array, Range bytes) { return bytes.outer(os::page_size()).clip(array.bytes); }

// No upload will bring the other buffers these results.
void note_one_way_results(Array& array, const Replica& replica, Range bytes) {
  array.results.add(bytes);
  for (Replica* other : array.replicas) {
    if (other->shares_buffer(replica))
      other->missed_results.remove(bytes);
    else
      other->missed_results.add(bytes);
  }
}

// The host's edges will not show that a kernel changed them: they stay as they are, or the hook may patch
// different results into the same bytes.
void distrust_edges(Array& array) {
  if (!array.post_copy && (!array.read_only || is_being_written(array, array.bytes))) return;
  for (Replica* replica : array.replicas) replica->edges.clear();
}

// The host's bytes count as sent, so that they replace a kernel's only once they change.
void keep_on_device(Array& array, Replica& replica, Range bytes) {
  assume_sent(array, replica, linked_protectable(array, bytes.inner(os::page_size()), Access::write));
  if (bytes == array.bytes) assume_edges_sent(array, replica);
}

bool take_results(Array& array, Replica& replica, Range bytes) {
  if (array.flow != Flow::to_device) distrust_edges(array);
  if (!array.takes_results()) return true;
  await_loans(reach_of(array, bytes), Access::read);
  if (array.flow == Flow::to_host) note_one_way_results(array, replica, bytes);
  fetch_gaps(array, replica, bytes.outer(os::page_size()));
  const FetchBatch batch(array);
  take_bytes(array, replica, bytes);
  return download_edges(array, replica, bytes);
}

}  // namespace

bool conflicts(const Array& array, unsigned device_number, Use use) {
  const bool writes = use.usage != Usage::read;
  const auto clashes = [&](const Replica::Part& part) {
    return (writes || part.writing) && part.bytes.overlaps(use.bytes);
  };
  return array.replicas.find_if([&](const Replica* other) {
    return other->number != device_number &&
           ((other->open_uses && (writes || array.writing)) || other->parts.find_if(clashes));
  });
}

bool make_current(Array& array, Replica& replica, Use use) {
  if (!array.queue && !await_aliases(array, replica, use)) return false;
  if (array.flow == Flow::to_host) return true;
  await_loans(reach_of(array, use.bytes), Access::write);
  const bool overwrites = use.usage == Usage::overwrite;
  if (overwrites && use.bytes == array.bytes) {
    replica.edges.clear();
    return true;
  }
  // In a unwatched use, what the replica seems to lack may be what the kernel is writing.
  if (array.unwatched) return replica.edges.empty() || upload_edges(array, replica);
  if (!array.queue && replica.linked_at) await_commands_before_link(array, replica);
  if (array.flow == Flow::to_device) forget_edges_beside_changes(array, replica, reach_of(array, use.bytes));
  // With the pages that it only shares, the end of a use that overwrites need not wait for its kernel.
  for (const Range needed : use.bytes.around(overwrites ? use.bytes.inner(os::page_size()) : Range{}))
    if (!send_bytes(array, replica, needed)) return false;
  return upload_edges(array, replica);
}

void begin_use(Array& array, Replica& replica, Use use) {
  ++array.generation;
  const bool writes = use.usage != Usage::read;
  if (use.usage == Usage::overwrite) replica.missed_results.remove(use.bytes);
  if (use.usage == Usage::overwrite && array.flow == Flow::to_device) keep_on_device(array, replica, use.bytes);
  if (use.bytes != array.bytes) {
    Replica::Part* known = open_part(replica, use.bytes);
    Replica::Part& part = known ? *known : replica.parts.push_back({use.bytes});
    ++part.open_uses;
    part.writing |= writes;
    return;
  }
  ++replica.open_uses;
  array.writing |= writes;
  array.unwatched |= array.writing && (use.usage == Usage::overwrite || lacks(array, replica, array.bytes));
}

std::optional<Access> open_access(const Array& array, const Replica& replica, Range bytes) {
  const Replica::Part* part = open_part(replica, bytes);
  if (!part && (bytes != array.bytes || !replica.open_uses)) return {};
  return (part ? part->writing : array.writing) ? Access::write : Access::read;
}

bool end_use(Array& array, Replica& replica, Range bytes) {
  const bool wrote = open_access(array, replica, bytes) == Access::write;
  Replica::Part* part = open_part(replica, bytes);
  if (part && --part->open_uses == 0) replica.parts.erase(part);
  if (!part && --replica.open_uses == 0) array.writing = array.unwatched = false;
  if (!array.queue) replica.last_use = replica.device().position();
  replica.linked_at = 0;
  if (!wrote) return true;
  if (!array.queue) replica.last_write = replica.last_use;
  const bool landed = take_results(array, replica, bytes);
  if (!part) array.unwatched = array.writing && lacks(array, replica, bytes);
  return landed;
}

bool prefer_replica(Array& array, Replica& replica) {
  replica.last_write = replica.last_use = replica.device().position();
  for (const Replica* other : array.replicas)
    if (FenceRef fence;
        other->is_alias_of(replica) && other->device().fence_at(other->device().position(), fence))
      replica.pending.push_back({{0, replica.buffer.size}, Access::write, std::move(fence)});
  if (array.takes_results()) return take_results(array, replica, array.bytes);
  await_loans(array.bytes, Access::write);
  keep_on_device(array, replica, array.bytes);
  return true;
}

void open_fast_path(Array& array, const Replica& replica) {
  if (has_edges(array) || array.unwatched || !replica.missed_results.empty() ||
      lacks(array, replica, array.bytes))
    return;
  const Run first = array.runs.at(array.pages().begin);
  const bool only_here = array.takes_results() ? first.pages == array.pages() && first.copies == replica.bit
                                               : array.replicas.size() == 1;
  array.fast_path.open(array, replica, only_here ? Access::write : Access::read);
}

}  // namespace gpuvm
