#include "cli/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "cli/messages.h"
#include "os/shared_memory.h"

namespace gpuvm::cli {

SharedBytes::SharedBytes(size_t size) : size_(size) {
  constexpr const char* purpose = "make memory to share with the program";
  file_ = Descriptor(checked(memfd_create("gpuvm", MFD_CLOEXEC | MFD_ALLOW_SEALING), purpose));
  if (ftruncate(file_.number(), static_cast<off_t>(size)) == 0) {
    // Reading a file that a program had cut short would kill the tool.
    checked(fcntl(file_.number(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), purpose);
    name_ = file_.shared_path();
    data_ = os::map_shared(name_.c_str(), size);
  } else if (const int segment = shmget(IPC_PRIVATE, size, 0600); segment >= 0) {
    // `ulimit -f` covers files in memory too, but not segments. A removed one lasts while anyone has it mapped.
    name_ = std::to_string(segment);
    data_ = os::map_shared(name_.c_str(), size);
    shmctl(segment, IPC_RMID, nullptr);
  }
  if (!data_) throw Shortage("cannot map " + format_bytes(size) + " to share with the program");
}

SharedBytes::~SharedBytes() { munmap(data_, size_); }

}  // namespace gpuvm::cli
