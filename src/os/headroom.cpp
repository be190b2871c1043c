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
template <class Measure>
size_t least_in_cgroups(const char* root, Measure measure) {
  const SmallFile cgroups(root, "/proc/thread-self/cgroup");
  size_t least = SIZE_MAX;
  for (const CgroupVersion& version : cgroup_versions) {
    for (std::optional<std::string_view> path = cgroups.after(version.label); path;) {
      const auto read = [&](const char* name) { return SmallFile(root, version.mount, *path, name); };
      if (const std::optional<size_t> limit = read(version.limit).number(); limit && *limit < SIZE_MAX / 4)
        least = std::min(least, measure(*limit, version, read));
      if (!path->starts_with('/')) break;
      path->remove_suffix(path->size() - path->rfind('/'));
    }
  }
  return least;
}

size_t left_in_cgroups(const char* root) {
  return least_in_cgroups(root, [](size_t limit, const CgroupVersion& version, const auto& read) {
    const SmallFile stat = read("/memory.stat");
    const size_t reclaimable =
        stat.number(version.active_files).value_or(0) + stat.number(version.inactive_files).value_or(0);
    return excess(limit, excess(read(version.usage).number().value_or(0), reclaimable));
  });
}

rusage own_usage() {
  rusage usage{};
  sys(SYS_getrusage, RUSAGE_SELF, &usage);
  return usage;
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

size_t peak_memory() { return own_usage().ru_maxrss * KiB; }

// The faults miss most of a huge page, and the peak misses growth below an earlier one.
size_t memory_touched() {
  const rusage usage = own_usage();
  return usage.ru_minflt * page_size() + usage.ru_maxrss * KiB;
}

size_t memory_installed(const char* root) {
  return std::min(SmallFile(root, "/proc/meminfo").number("MemTotal:").value_or(0),
                  least_in_cgroups(root, [](size_t limit, const auto&...) { return limit; }));
}

size_t memory_left(const char* root) {
  const SmallFile machine(root, "/proc/meminfo"), status(root, "/proc/thread-self/status");
  const size_t left = std::min(machine.number("\nMemAvailable:").value_or(SIZE_MAX), left_in_cgroups(root));
  const size_t untouched =
      excess(status.number("\nVmData:").value_or(0), status.number("\nRssAnon:").value_or(0));
  // More than the machine has is a sparse table, which will never be touched.
  return untouched > machine.number("MemTotal:") ? left : excess(left, untouched);
}

}  // namespace gpuvm::os
