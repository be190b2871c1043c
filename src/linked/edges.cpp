#include "linked/edges.h"

#include <cstring>
#include <functional>

#include "linked/parts.h"
#include "linked/replica_copies.h"

namespace gpuvm::linked {
namespace {

// Replicas of one buffer must agree on what it holds.
void tell_aliases(const LinkedArray& array, const LinkedReplica& replica) {
  for (LinkedReplica* other : array.links()) {
    if (!other->is_alias_of(replica)) continue;
    other->edges.resize(replica.edges.size());
    std::ranges::copy(replica.edges, other->edges.data());
  }
}

// Calls `visit` with each edge and its place in the replica's snapshot, until it returns false. The snapshot
// is kept only if that leaves it `complete`.
template <class Visit>
bool for_each_edge(LinkedArray& array, LinkedReplica& replica, bool complete, Visit visit) {
  replica.edges.resize(array.bytes.size() - array.pages().size());
  char* snapshot = replica.edges.data();
  bool succeeded = true;
  for (const Range edge : array.bytes.around(array.pages())) {
    succeeded = succeeded && (edge.empty() || visit(edge, snapshot));
    snapshot += edge.size();
  }
  if (!succeeded || !complete) replica.edges.clear();
  tell_aliases(array, replica);
  return succeeded;
}

// The first stretch of bytes from `from` on that differ, as indices.
Range next_change(const char* now, const char* before, size_t from, size_t size) {
  while (from < size && now[from] == before[from]) ++from;
  size_t end = from;
  while (end < size && now[end] != before[end]) ++end;
  return {from, end};
}

Range all_changes(const char* now, const char* before, size_t from, size_t size) {
  const size_t begin = next_change(now, before, from, size).begin;
  while (size > begin && now[size - 1] == before[size - 1]) --size;
  return {begin, size};
}

}  // namespace

bool upload_edges(LinkedArray& array, LinkedReplica& replica) {
  const bool known = !replica.edges.empty();
  // Between two changes a kernel that is still at work may have left results.
  const auto find_change = array.writing || writer_of(array, replica, array.bytes) ? next_change : all_changes;
  return for_each_edge(array, replica, true, [&](Range edge, char* snapshot) {
    if (known && memcmp(edge.data(), snapshot, edge.size()) == 0) return true;
    Range change = known ? find_change(edge.data(), snapshot, 0, edge.size()) : Range{0, edge.size()};
    for (; !change.empty(); change = find_change(edge.data(), snapshot, change.end, edge.size())) {
      const Range offsets = array.offsets({edge.begin + change.begin, edge.begin + change.end});
      const Range copy = Range::of(snapshot + change.begin, change.size());
      memcpy(copy.data(), edge.data() + change.begin, copy.size());
      if (!array.upload(replica, offsets.begin, copy, {})) return false;
    }
    return true;
  });
}

void assume_edges_sent(LinkedArray& array, LinkedReplica& replica) {
  for_each_edge(array, replica, true,
                [](Range edge, char* snapshot) { return memcpy(snapshot, edge.data(), edge.size()); });
}

void forget_edges_beside_changes(LinkedArray& array, LinkedReplica& replica, Range bytes) {
  if (replica.edges.empty() || array.pages().empty()) return;
  for_each_edge(array, replica, true, [&](Range edge, char* snapshot) {
    if (lacks(array, replica, bytes.clip({edge.begin - 1, edge.end + 1})) && !is_being_written(array, edge))
      std::transform(edge.data(), edge.data() + edge.size(), snapshot, std::bit_not<char>());
    return true;
  });
}

bool download_edges(LinkedArray& array, LinkedReplica& replica, Range bytes) {
  const bool complete = bytes == array.bytes || !replica.edges.empty();
  return for_each_edge(array, replica, complete, [&](Range edge, char* snapshot) {
    const Range wanted = edge.clip(bytes);
    if (wanted.empty()) return true;
    const Range offsets = array.offsets(wanted);
    const Range copy = Range::of(snapshot + (wanted.begin - edge.begin), wanted.size());
    if (!array.download(replica, offsets.begin, copy, {})) return false;
    replica.buffer.deliver(offsets.begin, copy.data(), wanted);
    return true;
  });
}

}  // namespace gpuvm::linked
