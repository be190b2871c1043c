// Deciding how much to open at a fault: one block for a stray touch, ever more ahead of a scan.
#pragma once

#include "memory/runs.h"
#include "os/vector.h"

namespace gpuvm {

inline constexpr size_t block_bytes = 64 * KiB;

// The pages to open in the background, a piece at a time.
class ReadAhead {
 public:
  ReadAhead() = default;
  ReadAhead(Range pages, bool backward, size_t first_piece, size_t stride = 0)
      : rest_(pages), backward_(backward), piece_(first_piece), stride_(stride) {}

  // Empty at the end.
  Range next();
  bool is_over() const { return rest_.empty(); }
  Range rest() const { return rest_; }

 private:
  Range rest_;
  bool backward_ = false;
  size_t piece_ = 0;
  size_t stride_ = 0;  // 0: the pieces touch, and grow
};

// The scans of one array. One worker reads ahead for all of them, since each piece needs the array's lock.
class Scans {
 public:
  struct Piece {
    Range pages;
    Access access = Access::read;
  };

  // True if nobody reads ahead yet: the caller must then take pieces until one is empty.
  bool add(ReadAhead plan, Access access);

  // From each scan in turn.
  Piece next();

 private:
  struct Scan {
    ReadAhead plan;
    Access access = Access::read;
  };
  os::Vector<Scan> scans_;  // none is over
  unsigned turn_ = 0;
  bool has_reader_ = false;
};

// Since the array's pages last lost access.
struct FaultHistory {
  unsigned strays = 0;
  Address last = 0;
  ptrdiff_t stride = 0;
  unsigned strides_seen = 0;
  Scans scans;
  uint64_t generation = 0;  // of the array, when the scans began
};

struct FaultPlan {
  Range now;
  ReadAhead later;
};

// `needed` lies in the runs' pages, and does not allow the access at either end.
FaultPlan plan_fault(const Runs& runs, FaultHistory& history, Range needed, Access access);

}  // namespace gpuvm
