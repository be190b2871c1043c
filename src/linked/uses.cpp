#include "linked/uses.h"

#include <tuple>

#include "linked/edges.h"
#include "linked/parts.h"
#include "memory/pending_io.h"

namespace gpuvm::linked {
namespace {

LinkedReplica::Part* open_part(const LinkedReplica& replica, Range bytes) {
  return replica.parts.find_if([&](const LinkedReplica::Part& part) { return part.bytes == bytes; });
}

// One buffer may be linked on several devices of a context, whose queues know nothing of each other.
bool await_aliases(LinkedArray& array, const LinkedReplica& replica, Use use) {
  const bool changes = use.usage != Usage::read || lacks(array, replica, use.bytes) || has_edges(array);
  return std::ranges::all_of(array.replicas, [&](Replica* other) {
    return !other->is_alias_of(replica) ||
           other->await(array.offsets(use.bytes), changes ? Access::write : Access::read);
  });
}

// Uploads go in another queue. Commands that failed are over too, and were no use of this array's.
void await_commands_before_link(LinkedArray& array, const LinkedReplica& replica) {
  for (LinkedReplica* sharer : array.links())
    if (const QueuePosition earlier = sharer->shares_buffer(replica) ? std::exchange(sharer->linked_at, 0) : 0)
      std::ignore = sharer->device().wait_for(earlier);
}

// For the program's own transfers of the array that did not block.
void await_transfers(Range bytes, Access at_least) {
  pending_io::wait_for({bytes, at_least, pending_io::Kind::linked});
}

// All that a use of these bytes may copy or protect.
Range reach_of(const LinkedArray& array, Range bytes) { return bytes.outer(os::page_size()).clip(array.bytes); }

// No upload will bring the other buffers these results.
void note_one_way_results(LinkedArray& array, const LinkedReplica& replica, Range bytes) {
  array.results.add(bytes);
  for (LinkedReplica* other : array.links()) {
    if (other->shares_buffer(replica))
      other->missed_results.remove(bytes);
    else
      other->missed_results.add(bytes);
  }
}

// The host's edges will not show that a kernel changed them: they stay as they are, or the hook may patch
// different results into the same bytes.
void distrust_edges(LinkedArray& array) {
  if (!array.post_copy && (!array.read_only || is_being_written(array, array.bytes))) return;
  for (LinkedReplica* replica : array.links()) replica->edges.clear();
}

// The host's bytes count as sent, so that they replace a kernel's only once they change.
void keep_on_device(LinkedArray& array, LinkedReplica& replica, Range bytes) {
  assume_sent(array, replica, linked_protectable(array, bytes.inner(os::page_size()), Access::write));
  if (bytes == array.bytes) assume_edges_sent(array, replica);
}

bool take_results(LinkedArray& array, LinkedReplica& replica, Range bytes) {
  if (array.flow != Flow::to_device) distrust_edges(array);
  if (!array.takes_results()) return true;
  await_transfers(reach_of(array, bytes), Access::read);
  if (array.flow == Flow::to_host) note_one_way_results(array, replica, bytes);
  fetch_gaps(array, replica, bytes.outer(os::page_size()));
  const FetchBatch batch(array);
  take_bytes(array, replica, bytes);
  return download_edges(array, replica, bytes);
}

}  // namespace

bool conflicts(const LinkedArray& array, unsigned device_number, Use use) {
  const bool writes = use.usage != Usage::read;
  const auto clashes = [&](const LinkedReplica::Part& part) {
    return (writes || part.writing) && part.bytes.overlaps(use.bytes);
  };
  return array.links().find_if([&](const LinkedReplica* other) {
    return other->number != device_number &&
           ((other->open_uses && (writes || array.writing)) || other->parts.find_if(clashes));
  });
}

bool make_current(LinkedArray& array, LinkedReplica& replica, Use use) {
  if (!array.queue && !await_aliases(array, replica, use)) return false;
  if (array.flow == Flow::to_host) return true;
  await_transfers(reach_of(array, use.bytes), Access::write);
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

void begin_use(LinkedArray& array, LinkedReplica& replica, Use use) {
  ++array.generation;
  const bool writes = use.usage != Usage::read;
  if (use.usage == Usage::overwrite) replica.missed_results.remove(use.bytes);
  if (use.usage == Usage::overwrite && array.flow == Flow::to_device) keep_on_device(array, replica, use.bytes);
  if (use.bytes != array.bytes) {
    LinkedReplica::Part* known = open_part(replica, use.bytes);
    LinkedReplica::Part& part = known ? *known : replica.parts.push_back({use.bytes});
    ++part.open_uses;
    part.writing |= writes;
    return;
  }
  ++replica.open_uses;
  array.writing |= writes;
  array.unwatched |= array.writing && (use.usage == Usage::overwrite || lacks(array, replica, array.bytes));
}

std::optional<Access> open_access(const LinkedArray& array, const LinkedReplica& replica, Range bytes) {
  const LinkedReplica::Part* part = open_part(replica, bytes);
  if (!part && (bytes != array.bytes || !replica.open_uses)) return {};
  return (part ? part->writing : array.writing) ? Access::write : Access::read;
}

bool end_use(LinkedArray& array, LinkedReplica& replica, Range bytes) {
  const bool wrote = open_access(array, replica, bytes) == Access::write;
  LinkedReplica::Part* part = open_part(replica, bytes);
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

bool prefer_replica(LinkedArray& array, LinkedReplica& replica) {
  replica.last_write = replica.last_use = replica.device().position();
  for (const LinkedReplica* other : array.links())
    if (FenceRef fence;
        other->is_alias_of(replica) && other->device().fence_at(other->device().position(), fence))
      replica.pending.push_back({{0, replica.buffer.size}, Access::write, std::move(fence)});
  if (array.takes_results()) return take_results(array, replica, array.bytes);
  await_transfers(array.bytes, Access::write);
  keep_on_device(array, replica, array.bytes);
  return true;
}

void open_fast_path(LinkedArray& array, const LinkedReplica& replica) {
  if (has_edges(array) || array.unwatched || !replica.missed_results.empty() ||
      lacks(array, replica, array.bytes))
    return;
  const Run first = array.runs.at(array.pages().begin);
  const bool only_here = array.takes_results() ? first.pages == array.pages() && first.copies == replica.bit
                                               : array.replicas.size() == 1;
  const auto in_the_way = [&](const LinkedReplica* one) {
    return !one->parts.empty() || !one->queued_uses.empty() || !one->pending.empty() ||
           one->open_uses > (one == &replica ? UINT16_MAX : 0);
  };
  if (array.links().find_if(in_the_way) || (array.writing && !only_here)) return;
  array.fast_path.open({replica.number, replica.open_uses, array.writing, replica.last_write, replica.last_use},
                       only_here ? Access::write : Access::read);
}

void close_fast_path(LinkedArray& array) {
  const std::optional<FastPath::Uses> uses = array.fast_path.close();
  if (!uses) return;
  LinkedReplica& replica =
      *array.links().find_if([&](const LinkedReplica* one) { return one->number == uses->device_number; });
  replica.open_uses = uses->open;
  replica.last_write = uses->last_write;
  replica.last_use = uses->last_use;
  array.writing = uses->writing;
}

}  // namespace gpuvm::linked
