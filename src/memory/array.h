#pragma once

#include "memory/pins.h"
#include "memory/read_ahead.h"
#include "memory/replica.h"
#include "stats/last_sites.h"

namespace gpuvm {

// See memory/edge_pins.h.
struct EdgePins {
  Device* device = nullptr;
  os::Vector<void*> handles;
  unsigned downloads = 0;
  bool was_overrun = false;  // so pinning them would only be undone again

  void undo();
};

// What keeping an array coherent has cost, since the `auto` policy last took these counts.
struct Costs {
  uint64_t moved_bytes = 0, faults = 0;
};

// Guarded by the array's mutex.
struct ArrayState {
  Range bytes;  // empty while the record is unused
  bool populated = false;
  Runs runs;  // over the pages that lie wholly inside the bytes
  os::Vector<Replica*> replicas;
  FaultHistory faults;
  Costs costs;
  struct {
    uint64_t last_used = UINT64_MAX, since_ns = 0;
  } idle;  // as the last sweep found it

  bool pinnable = true;
  uint8_t failed_pins = 0;
  uint64_t moved_unpinned = 0;
  EdgePins edge_pins;
};

// Host memory that gpuvm keeps coherent with devices. It is of one of two kinds, the engine's ShadowedArray or
// the C API's LinkedArray. A record is reused for its kind but never freed, so a pointer from a lookup is
// always safe to lock and then to check.
class Array : public ArrayState {
 public:
  // All functions need the lock.

  Range pages() const { return runs.pages(); }
  Range offsets(Range part) const { return {part.begin - bytes.begin, part.end - bytes.begin}; }
  Replica* replica_on(const Device& device) const;
  void note_moved(Direction direction, size_t size);
  PinInUse pin_of(const Device& device, Range part) const {
    return pinnable ? PinInUse(device, part) : PinInUse();
  }

  // Copies, in their place among the work that uses the replica. They change no page's state, and return false
  // if the device failed. The host's memory is free again when they return.
  [[nodiscard]] virtual bool upload(Replica& replica, size_t offset, Range host, Pinned pinned);
  [[nodiscard]] virtual bool download(Replica& source, size_t offset, Range into, Pinned pinned);
  // Makes a copy between replicas a piece of their pending work, if this kind of array can.
  [[nodiscard]] virtual bool copy_later(Replica& /*source*/, Replica& /*target*/, Range /*offsets*/) {
    return false;
  }

  // Work on these pages that may be waiting for the program, so that a fault must await it with no lock held.
  virtual Fences unfinished_writers(Range /*pages*/) const { return {}; }
  // The program's own protection of the memory.
  virtual bool is_read_only() const { return false; }

  virtual void on_lock() {}
  virtual void on_unlock() {}
  virtual void on_fetch_batch(bool /*begins*/) {}
  virtual void on_detach(Replica&) {}
  virtual void on_release() {}  // an array that stays tracked has lost all its protection
  virtual void on_remove() = 0;

  const bool linked;
  os::Mutex mutex{os::Rank::array};
  std::atomic<unsigned> waiters = 0;  // reading ahead gives way to them
  uint64_t generation = 0;            // changes when pages lose access, which ends all reading ahead
  std::atomic<uint64_t> last_used = 0;
  LastSites& sites = LastSites::for_new_array();

  // For each Access, some pages known to allow it, so that most settling needs no lock.
  std::array<std::atomic<uint64_t>, 2> open_pages{};

  Array* next_unused = nullptr;

 protected:
  explicit Array(bool is_linked) : linked(is_linked) {}
  ~Array() = default;
};

// Spans downloads that belong together. Nests.
class FetchBatch {
 public:
  explicit FetchBatch(Array& array) : array_(array) { array.on_fetch_batch(true); }
  FetchBatch(const FetchBatch&) = delete;
  ~FetchBatch() { array_.on_fetch_batch(false); }

 private:
  Array& array_;
};

}  // namespace gpuvm
