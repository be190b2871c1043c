#include "guard/devices.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>
#include <atomic>

#include "os/message.h"
#include "os/syscall.h"

namespace gpuvm::guard {
namespace {

constinit std::array<std::atomic<dev_t>, 128> gpu_devices{};

void add(dev_t device) {
  for (std::atomic<dev_t>& slot : gpu_devices)
    if (dev_t known = slot; known == device || (!known && slot.compare_exchange_strong(known, device))) return;
}

bool is_added(dev_t device) {
  for (const std::atomic<dev_t>& slot : gpu_devices)
    if (const dev_t known = slot; !known || known == device) return known != 0;
  return false;
}

bool leads_to(const os::Text& link, std::string_view part) {
  std::array<char, 128> target{};
  os::sys(SYS_readlink, link.c_str(), target.data(), target.size() - 1);
  return std::string_view(target.data()).find(part) != std::string_view::npos;
}

// Graphics, video and monitoring libraries use these too, outside any call that gpuvm sees. AMD's compute
// device is not among them: outside a driver's call it is HIP's, which hands it the program's memory.
[[gnu::noinline]] bool has_gpu_name(int descriptor, dev_t device) {
  constexpr unsigned direct_rendering = 226;
  if (major(device) == direct_rendering)
    return leads_to(os::Text("/sys/dev/char/226:", minor(device), "/device/driver"), "/nvidia");
  const os::Text link("/proc/thread-self/fd/", descriptor);
  return leads_to(link, "/dev/nvidia") || leads_to(link, "/dev/dxg");
}

}  // namespace

void note_gpu_device(int descriptor) {
  struct stat file {};
  if (os::sys(SYS_fstat, descriptor, &file) == 0 && S_ISCHR(file.st_mode)) add(file.st_rdev);
}

bool is_foreign_device(int descriptor) {
  constexpr unsigned nvidia = 195;
  struct stat file {};
  if (os::sys(SYS_fstat, descriptor, &file) != 0) return false;
  if (!S_ISCHR(file.st_mode)) return S_ISBLK(file.st_mode) || (file.st_mode & S_IFMT) == 0;
  if (major(file.st_rdev) == nvidia || is_added(file.st_rdev)) return false;
  if (!has_gpu_name(descriptor, file.st_rdev)) return true;
  add(file.st_rdev);
  return false;
}

}  // namespace gpuvm::guard
