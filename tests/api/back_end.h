// A device of either API, as the cases of the linked API see it.
#pragma once

#include "support/words.h"

namespace api_test {

using namespace support;

// Words of a buffer, by index.
struct Extent {
  size_t first, count;
};

// Commands go, without waiting, to the queue that gpuvm knows. Any thread may give them.
class TestDevice {
 public:
  virtual void* handle() = 0;  // for gpuvm_init
  virtual void* buffer(size_t bytes) = 0;

  // As the functions of support/words.h, with indices from the start of the buffer.
  virtual void fill(void* buffer, Extent extent, Word seed) = 0;
  virtual void stir(void* buffer, Extent extent) = 0;
  virtual void add(void* buffer, void* term, Extent extent) = 0;

  // Waits for the queue, and reads behind gpuvm's back.
  virtual void peek(void* buffer, size_t first, Words into) = 0;

 protected:
  ~TestDevice() = default;
};

struct BackEnd {
  int flag;  // for gpuvm_init

  // Opens the device of this number, after those below it, or calls skip(). Devices that are `apart` share as
  // little as the API allows; others can copy to each other.
  TestDevice* (*open)(unsigned number, bool apart);
};

extern const BackEnd opencl_back_end, cuda_back_end;

}  // namespace api_test
