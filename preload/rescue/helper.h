// A kernel that fails ends its context, and under CUDA every context of its process. Another process can still
// read exportable memory, so a helper does: this library, run as a program.
#pragma once

#include <sys/types.h>

#include "os/lock.h"
#include "os/vector.h"
#include "preload/rescue/request.h"

namespace gpuvm::preload {

class RescueHelper {
 public:
  // Notes what starting it takes, with the environment as the driver reads it. Takes the loader's locks.
  void prepare();

  // The host's bytes are writable.
  [[nodiscard]] bool rescue(const RescuedMemory& memory, int descriptor, size_t offset, Range host);

  // For OpenCL, which can import such memory but not make it. Starting CUDA in the program's own process would
  // fix its visible devices, and keep its forked children from using CUDA. So the helper starts ahead and
  // stays. The second returns a descriptor that is out of the program's way, or -1.
  void start_ahead();
  int allocate(const RescuedMemory& memory);

 private:
  template <class Exchange>
  bool talk(Exchange exchange);
  bool is_connected() const;
  void start();

  os::Mutex mutex_{os::Rank::rescue};
  os::Vector<const char*> words_;  // the arguments, a null, the environment, a null
  long socket_ = -1;
  ino_t inode_ = 0;  // the program knows nothing of the socket, and may have closed it
  bool allocates_ = false;
};

}  // namespace gpuvm::preload
