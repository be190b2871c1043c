#pragma once

#include "engine/policy.h"
#include "linked/fast_path.h"
#include "linked/post_copy.h"
#include "memory/read_ahead.h"
#include "memory/replica.h"
#include "stats/last_sites.h"

namespace gpuvm {

class Queue;

// One of the program's own buffers, known to hold the array's bytes wherever a run has clean_copy.
struct CleanBuffer {
  const void* buffer = nullptr;
  Address origin = 0;               // the host address that matches the buffer's first byte
  std::array<uint64_t, 3> stamp{};  // changes whenever the buffer may have
  FenceRef ready;
};

// The ways in which a linked array's bytes may travel.
enum class Flow : uint8_t { both, to_device, to_host };

// Guarded by the array's mutex.
struct ArrayState {
  Range bytes;  // empty while the record is unused
  bool linked = false;
  bool read_only = false;  // the program's own protection of the memory
  bool populated = false;
  Runs runs;  // over the pages that lie wholly inside the bytes
  os::Vector<Replica*> replicas;
  CleanBuffer mirror;

  Device* pinned_by = nullptr;
  void* pin = nullptr;
  bool pin_proven = false;  // the device fills these pages without the processor
  uint64_t moved_unpinned = 0;
  os::Vector<void*> edge_pins;  // instead of `pin`
  unsigned edge_downloads = 0;
  bool was_overrun = false;  // so pinning its edges would only be undone again

  Habit habit;
  FaultHistory faults;

  // Linked arrays only.
  size_t given_size = 0;  // the bytes may include padding after that
  Flow flow = Flow::both;
  bool pinnable = false;
  os::RangeSet results;          // what devices have written, if it is never uploaded
  os::Vector<unsigned> managed;  // the devices where it is linked to whatever buffer the cache gives it
  bool writing = false;          // an open use of the whole array writes
  bool unwatched = false;        // during that use some pages were unprotected, so Host no longer means changed
  Queue* queue = nullptr;        // see OrderedBy
  PostCopy post_copy;

  Range pages() const { return runs.pages(); }
  Range offsets(Range part) const { return {part.begin - bytes.begin, part.end - bytes.begin}; }

  bool is_pinned_by(const Device& device) const { return pin && pinned_by == &device; }
  bool takes_results() const { return flow != Flow::to_device && !read_only; }
  bool in_use() const {
    return replicas.find_if([](const Replica* replica) { return replica->in_use(); });
  }

  void note_moved(size_t size) {
    habit.spend(size);
    if (!pin) moved_unpinned += size;
  }

  Replica* replica_on(const Device& device) const {
    Replica** found = replicas.find_if([&](const Replica* replica) { return &replica->device() == &device; });
    return found ? *found : nullptr;
  }
};

// Records are reused but never freed, so a pointer from a lookup is always safe to lock and then to check.
struct Array : ArrayState {
  os::Mutex mutex{os::Rank::array};
  std::atomic<bool> holder_waits = false;      // for work that it did not start
  std::atomic<unsigned> buffers_received = 0;  // how often the cache has given it a buffer
  std::atomic<unsigned> waiters = 0;           // reading ahead gives way to them
  uint64_t generation = 0;                     // changes when pages lose access, which ends all reading ahead
  std::atomic<uint64_t> last_used = 0;
  FastPath fast_path;
  LastSites sites;

  // For each Access, some pages known to allow it, so that most settling needs no lock.
  std::array<std::atomic<uint64_t>, 2> open_pages{};

  Array* next_unused = nullptr;
};

}  // namespace gpuvm
