// What the C API keeps about an array and its replicas. Guarded by the array's lock, unless it is atomic.
#pragma once

#include "device/queue.h"
#include "linked/fast_path.h"
#include "linked/post_copy.h"
#include "os/range_set.h"

namespace gpuvm::linked {

struct LinkedReplica final : Replica {
  // The open uses of exactly these bytes, which are not all of the array.
  struct Part {
    Range bytes;
    unsigned open_uses = 0;
    bool writing = false;
  };

  // An open use that named its queue. It is counted among the others too.
  struct QueuedUse {
    const void* queue;
    Range bytes;
    Access access;
  };

  using Replica::Replica;

  void destroy() override {
    for (const FenceRef& copy : copies) std::ignore = copy.wait();  // one that failed is over too
    os::destroy(this);
  }
  bool in_use() const override { return open_uses || !parts.empty(); }

  unsigned number = 0;     // of the device, as the program knows it
  unsigned open_uses = 0;  // of the whole array
  os::Vector<Part> parts;
  os::Vector<QueuedUse> queued_uses;
  Fences copies;                // gpuvm's own that may be unfinished
  os::RangeSet missed_results;  // of an array that is never uploaded: the bytes last written elsewhere
  QueuePosition linked_at = 0;  // the program's commands before it may use the buffer too
  uint64_t adopted = 0;         // the serial of the last orphaned fence that it has considered
  os::Vector<char> edges;       // the bytes outside whole pages, as last exchanged; empty if unknown
};

inline LinkedReplica* as_linked(Replica* replica) { return static_cast<LinkedReplica*>(replica); }

// A linked array's replicas, with their real type.
struct Links {
  struct Iterator {
    Replica** at;
    LinkedReplica* operator*() const { return as_linked(*at); }
    void operator++() { ++at; }
    bool operator==(const Iterator&) const = default;
  };
  Iterator begin() const { return {replicas.begin()}; }
  Iterator end() const { return {replicas.end()}; }

  // The first match, or null.
  template <class Predicate>
  LinkedReplica* find_if(Predicate wanted) const {
    for (LinkedReplica* replica : *this)
      if (wanted(replica)) return replica;
    return nullptr;
  }

  const os::Vector<Replica*>& replicas;
};

// The ways in which an array's bytes may travel.
enum class Flow : uint8_t { both, to_device, to_host };

struct LinkedState {
  size_t given_size = 0;  // the bytes may include padding after that
  Flow flow = Flow::both;
  bool read_only = false;        // the program's own protection of the memory
  os::RangeSet results;          // what devices have written, if it is never uploaded
  os::Vector<unsigned> managed;  // the devices where it is linked to whatever buffer the cache gives it
  bool writing = false;          // an open use of the whole array writes
  bool unwatched = false;        // during that use some pages were unprotected, so Host no longer means changed
  Queue* queue = nullptr;        // see OrderedBy
  PostCopy post_copy;
};

class LinkedArray : public Array, public LinkedState {
 public:
  static constexpr bool is_linked = true;

  Links links() const { return {replicas}; }
  LinkedReplica* link_on(const Device& device) const { return as_linked(replica_on(device)); }
  bool takes_results() const { return flow != Flow::to_device && !read_only; }
  bool in_use() const {
    return links().find_if([](const Replica* replica) { return replica->in_use(); });
  }

  std::atomic<bool> holder_waits = false;      // for work that it did not start
  std::atomic<unsigned> buffers_received = 0;  // from the cache
  FastPath fast_path;

 protected:
  LinkedArray() : Array(is_linked) {}
  ~LinkedArray() = default;
};

inline LinkedArray& as_linked(Array& array) { return static_cast<LinkedArray&>(array); }

}  // namespace gpuvm::linked
