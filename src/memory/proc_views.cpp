#include "memory/proc_views.h"

#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>

#include "memory/registry.h"
#include "memory/release.h"
#include "os/file.h"
#include "os/sandbox.h"

namespace gpuvm {
namespace {

// A view may be open while these differ. Those from before the runtime was in use went unseen.
constinit std::atomic<uint64_t> opened = 1, known_closed = 0;
constinit std::atomic<int> last_view = -1;

using Path = std::array<char, 128>;

Path path_of(std::string_view folder, uint64_t number) {
  Path path{};
  std::to_chars(std::ranges::copy(folder, path.data()).out, &path.back(), number);
  return path;
}

// Takes the last name off the path.
std::string_view take_name(std::string_view& path) {
  const size_t slash = path.rfind('/');
  std::string_view name = path;
  name.remove_prefix(slash + 1);
  path.remove_suffix(name.size() + (slash != std::string_view::npos));
  return name;
}

// Linux names it /proc/ID/NAME or /proc/ID/task/ID/NAME, however it was reached.
bool is_view(int descriptor) {
  // Asking about a network file system takes a round trip, and files in /proc have no size.
  struct stat file {};
  if (os::sys(SYS_fstat, descriptor, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size != 0) return false;
  struct statfs system {};
  if (os::sys(SYS_fstatfs, descriptor, &system) != 0 || system.f_type != PROC_SUPER_MAGIC) return false;
  Path target;
  const long size =
      os::sys(SYS_readlink, path_of("/proc/thread-self/fd/", descriptor).data(), target.data(), target.size());
  if (size <= 0) return true;
  std::string_view path(target.data(), size), name = take_name(path);
  // " (deleted)" follows if the thread has ended.
  name.remove_suffix(name.size() - std::min(name.find(' '), name.size()));
  if (name != "mem" && name != "maps" && name != "smaps" && name != "numa_maps" && name != "pagemap")
    return false;
  if (!path.starts_with("/proc/")) return true;  // another mount may number processes differently
  path.remove_prefix(std::string_view("/proc/").size());
  return os::sys(SYS_access, path_of("/proc/self/task/", os::take_number(path, 10)).data(), F_OK) == 0;
}

bool remember_if_view(int descriptor) {
  if (!is_view(descriptor)) return false;
  last_view = descriptor;
  return true;
}

bool find_view() {
  const os::File folder("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY);
  if (rlimit limit{}; folder.descriptor() == -EMFILE && os::sys(SYS_getrlimit, RLIMIT_NOFILE, &limit) == 0)
    for (rlim_t descriptor = 0; descriptor < limit.rlim_cur; ++descriptor)
      if (remember_if_view(static_cast<int>(descriptor))) return true;
  bool found = false;
  folder.for_each_number([&](int descriptor) { found = found || remember_if_view(descriptor); });
  return found;
}

}  // namespace

// A driver looks for its own memory, and must not wait for a fetch. A linked array is protected on request.
void note_opened(int descriptor) {
  if (descriptor < 0 || !runtime_in_use || os::sandboxed || DriverScope::active() ||
      !remember_if_view(descriptor))
    return;
  ++opened;
  for_each_entry(Range::everything(), [](const ArrayEntry& entry) {
    if (!entry.linked) release(entry.bytes);
  });
}

bool is_view_open() {
  const uint64_t count = opened;
  if (count == known_closed) return false;
  if (is_view(last_view) || find_view()) return true;
  known_closed = count;
  return false;
}

}  // namespace gpuvm
