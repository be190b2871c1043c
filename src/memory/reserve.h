// Address space and mappings that are kept back, so that an array can still be synced to the host when the
// process has run out of them.
#pragma once

#include "os/pages.h"

namespace gpuvm {

// Sets the reserve aside, if it is not there. False if the process has no room for it.
bool keep_reserve();

bool has_reserve();
void spend_reserve();

// Holds a little back, from the reserve if need be, while a fetch takes what it can get of the rest: a driver
// may crash when its own malloc fails.
class RoomForDriver {
 public:
  RoomForDriver();
  RoomForDriver(const RoomForDriver&) = delete;
  ~RoomForDriver();

 private:
  void* memory_;
};

// Undoes a change of protection. Aborts if Linux refuses even with the reserve spent.
void restore_protection(Range pages, os::Protection protection);

}  // namespace gpuvm
