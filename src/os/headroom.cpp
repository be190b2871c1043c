#include "os/headroom.h"

#include <sys/resource.h>

#include <algorithm>
#include <optional>

#include "os/file.h"
#include "os/message.h"
#include "os/pages.h"

namespace gpuvm::os {
namespace {

size_t excess(size_t value, size_t limit) { return value - std::min(value, limit); }

class SmallFile {
 public:
  template <class... Parts>
  explicit SmallFile(const Parts&... path) : text(File(Text(path...).c_str()).read(buffer_)) {}

  // The rest of the first line that has the label.
  std::optional<std::string_view> after(std::string_view label) const {
    const size_t place = text.find(label);
    if (place == std::string_view::npos) return {};
    std::string_view rest = text;
    rest.remove_prefix(place + label.size());
    return std::string_view(rest.begin(), std::ranges::find(rest, '\n'));
  }

  // Nothing for "max" too.
  std::optional<size_t> number(std::string_view label = "") const {
    std::string_view rest = after(label).value_or("");
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t"), rest.size()));
    if (rest.empty() || rest[0] < '0' || rest[0] > '9') return {};
    const size_t value = take_number(rest, 10);
    return rest == " kB" ? value * KiB : value;
  }

 private:
  std::array<char, 4096> buffer_;

 public:
  const std::string_view text;
};

struct CgroupVersion {
  const char *label, *mount, *limit, *usage, *active_files, *inactive_files;
};
constexpr CgroupVersion cgroup_versions[] = {
    {"0::", "/sys/fs/cgroup", "/memory.max", "/memory.current", "\nactive_file ", "\ninactive_file "},
    {":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
     "\ntotal_active_file ", "\ntotal_inactive_file "}};

// Every ancestor's limit binds. In a container the folders below the mount's root may be missing.
size_t left_in_cgroups(const char* root, const CgroupVersion& version, std::string_view path) {
  size_t least = SIZE_MAX;
  for (;; path.remove_suffix(path.size() - path.rfind('/'))) {
    const auto read = [&](const char* name) { return SmallFile(root, version.mount, path, name); };
    if (const std::optional<size_t> limit = read(version.limit).number(); limit && *limit < SIZE_MAX / 4) {
      const SmallFile stat = read("/memory.stat");
      const size_t reclaimable =
          stat.number(version.active_files).value_or(0) + stat.number(version.inactive_files).value_or(0);
      least = std::min(least, excess(*limit, excess(read(version.usage).number().value_or(0), reclaimable)));
    }
    if (!path.starts_with('/')) return least;
  }
}

rlim_t limit_on(int resource) {
  rlimit limit{};
  return sys(SYS_prlimit64, 0, resource, nullptr, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

}  // namespace

size_t address_space_left() {
  const rlim_t limit = limit_on(RLIMIT_AS);
  if (limit == RLIM_INFINITY) return SIZE_MAX;
  return excess(limit, SmallFile("/proc/thread-self/status").number("\nVmSize:").value_or(SIZE_MAX));
}

bool address_space_is_limited() { return limit_on(RLIMIT_AS) != RLIM_INFINITY; }
bool data_is_limited() { return limit_on(RLIMIT_DATA) != RLIM_INFINITY; }

// The faults miss most of a huge page, and the peak misses growth below an earlier one.
size_t memory_touched() {
  rusage usage{};
  sys(SYS_getrusage, RUSAGE_SELF, &usage);
  return usage.ru_minflt * page_size() + usage.ru_maxrss * KiB;
}

size_t memory_left(const char* root) {
  const SmallFile machine(root, "/proc/meminfo"), cgroups(root, "/proc/thread-self/cgroup"),
      status(root, "/proc/thread-self/status");
  size_t left = machine.number("\nMemAvailable:").value_or(SIZE_MAX);
  for (const CgroupVersion& version : cgroup_versions)
    if (const auto path = cgroups.after(version.label))
      left = std::min(left, left_in_cgroups(root, version, *path));
  const size_t untouched =
      excess(status.number("\nVmData:").value_or(0), status.number("\nRssAnon:").value_or(0));
  // More than the machine has is a sparse table, which will never be touched.
  return untouched > machine.number("MemTotal:") ? left : excess(left, untouched);
}

}  // namespace gpuvm::os
