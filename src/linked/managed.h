// Giving managed links their buffers. Room can be made only with no array locked, so a caller goes round:
// lock the array and call `provide`; while that says `wants_room`, unlock it and call `make_room`.
#pragma once

#include "linked/lookup.h"

namespace gpuvm::linked {

class BufferRequest {
 public:
  static constexpr int wants_room = 1;

  BufferRequest() = default;
  BufferRequest(const BufferRequest&) = delete;
  ~BufferRequest() { give_back(); }

  // 0 when every link that the number names has a buffer, which it keeps while the lock is held; or an error.
  int provide(LinkedArray& array, unsigned number);
  int make_room(bool idle);  // or else the buffers may come with other arrays' unfinished work

 private:
  void give_back();

  const LinkedArray* provided_for_ = nullptr;
  unsigned received_before_ = 0;
  os::Vector<LinkedReplica*> obtained_;  // out of eviction's reach until all are there
  unsigned wanted_device_ = 0;
  size_t wanted_bytes_ = 0;
};

}  // namespace gpuvm::linked
