// The guards for an allocator's own functions.
#pragma once

#include <array>
#include <span>

#include "guard/call.h"
#include "os/objects.h"

namespace gpuvm::preload {

// They go by address, so that aliases share one and still compare equal.
class StandIns {
 public:
  // Once in a process. False if a function that may release a block cannot have one.
  [[nodiscard]] bool choose(std::span<const os::Object> libraries);

  // Zero if the function has none.
  Address of(Address function) const;

 private:
  using Guard = guard::Word (*)(guard::Word, guard::Word, guard::Word, guard::Word, guard::Word, guard::Word);
  struct Pair {
    Address function, guard;
  };

  guard::Function find(const char* name) const;
  void add(const char* name, guard::Symbol& real, Guard guard);
  void add_known();
  bool add_unknown(const os::Object& library);

  std::span<const os::Object> libraries_;
  std::array<Pair, 192> pairs_{};  // far more than there are rows
  size_t count_ = 0, unknown_count_ = 0;
  Range hull_;  // of the functions
};

}  // namespace gpuvm::preload
