#include "os/shared_memory.h"

#include <sys/shm.h>

#include "os/file.h"
#include "os/pages.h"

namespace gpuvm::os {

void* map_shared(const char* name, size_t bytes) {
  std::string_view rest = name;
  const uint64_t id = take_number(rest, 10);
  if (!*name || !rest.empty()) return map_file(name, bytes);
  shmid_ds segment{};
  if (sys(SYS_shmctl, id, IPC_STAT, &segment) != 0 || segment.shm_segsz != bytes) return nullptr;
  const long address = sys(SYS_shmat, id, nullptr, 0);
  return address < 0 ? nullptr : reinterpret_cast<void*>(address);
}

}  // namespace gpuvm::os
