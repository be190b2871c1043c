// Counts the processes that use one thing. Each holds a read lock on its own byte of /dev/zero, by a mapping.
// So no descriptor stays open, there is no file to remove, and Linux ends the membership of one that is killed.
#pragma once

#include <optional>

#include "os/range.h"

namespace gpuvm::os {

class Membership {
 public:
  // The group is any hash. A forked child is no member.
  static Membership join(uint64_t group);
  void leave();

  explicit operator bool() const { return first_byte_ != 0; }

  // Of processes, with this one. None if Linux does not tell.
  std::optional<unsigned> count() const;

 private:
  uint64_t first_byte_ = 0;  // of the group's
  Range mapping_;
};

}  // namespace gpuvm::os
