#include "guard/uring/proc.h"

#include <sys/stat.h>

#include "guard/uring/entries.h"
#include "os/mappings.h"
#include "os/message.h"
#include "os/tasks.h"

namespace gpuvm::guard::uring {
namespace {

constexpr std::string_view ring_name = "anon_inode:[io_uring]";

bool take(std::string_view& text, std::string_view start) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

uint64_t take_number(std::string_view& text, unsigned base = 10) {
  take(text, "");
  return os::take_number(text, base);
}

// Linux leaves out some or all of it while another thread holds the ring's lock.
std::optional<Status> read_status(int descriptor, uint32_t position, void (*on_buffer)(Range)) {
  enum { other, entries, buffers, polls } list = other;
  Status status;
  uint32_t listed = 0, buffers_missing = 0;
  os::File(os::Text("/proc/thread-self/fdinfo/", descriptor).c_str()).for_each_line([&](std::string_view line) {
    if (!line.empty() && line[0] > '9') list = other;
    if (list == entries) {
      if (status.head + listed++ != position) return;
      status.slot = take_number(line);
      status.is_wide = line.find(", e0:") != line.npos;
    } else if (list == buffers) {
      --buffers_missing;
      if (take_number(line); !take(line, ": 0x") || !on_buffer) return;
      const Address begin = take_number(line, 16);
      if (take(line, "/")) on_buffer({begin, begin + take_number(line)});
    } else if (list == polls) {
      if (take(line, "op=") && waits_with_memory(take_number(line))) status.waits_with_memory = true;
    } else if (take(line, "SqMask:\t0x")) {
      status.size = take_number(line, 16) + 1;
    } else if (take(line, "CqMask:\t0x")) {
      status.completions = take_number(line, 16) + 1;
    } else if (take(line, "SqHead:")) {
      status.head = take_number(line);
    } else if (take(line, "SqTail:")) {
      status.tail = take_number(line);
    } else if (take(line, "SqThread:")) {
      status.is_polled_by_thread = !take(line, "-1");
    } else if (take(line, "SQEs:")) {
      list = entries;
    } else if (take(line, "UserBufs:")) {
      list = buffers;
      buffers_missing = take_number(line);
    } else if (take(line, "PollList:")) {
      list = polls;
    }
  });
  return status.size != 0 && buffers_missing == 0 ? std::optional(status) : std::nullopt;
}

template <class Visit>
void for_each_mapping(Visit visit) {
  os::File(os::maps_path).for_each_line([&](std::string_view line) {
    if (const auto mapping = line.ends_with(ring_name) ? os::parse_mapping(line) : std::nullopt)
      visit(mapping->inode, mapping->offset, mapping->pages);
  });
}

}  // namespace

uint32_t inode_of(int descriptor) {
  struct stat file {};
  if (os::sys(SYS_fstat, descriptor, &file) != 0 || file.st_size != 0) return 0;
  return (file.st_mode & S_IFMT) == 0 || S_ISREG(file.st_mode) ? file.st_ino : 0;
}

bool is_ring(int descriptor) {
  std::array<char, ring_name.size() + 1> target{};
  return inode_of(descriptor) &&
         os::sys(SYS_readlink, os::Text("/proc/thread-self/fd/", descriptor).c_str(), target.data(),
                 target.size()) == ring_name.size() &&
         target.data() == ring_name;
}

std::optional<Status> status_of(int descriptor, uint32_t position, void (*on_buffer)(Range)) {
  constexpr int tries = 100;
  for (int left = tries; left > 0; --left) {
    if (const std::optional<Status> status = read_status(descriptor, position, on_buffer)) return status;
    os::sys(SYS_sched_yield);
  }
  return {};
}

Mappings mappings_of(uint32_t inode) {
  Mappings found;
  for_each_mapping([&](uint64_t owner, uint64_t offset, Range pages) {
    if (owner == inode && offset == queue_offset) found.queue = pages;
    if (owner == inode && offset == entries_offset) found.entries = pages;
  });
  return found;
}

bool has_polling_thread() {
  bool found = false;
  os::for_each_thread([&](pid_t thread) {
    std::array<char, 16> name;
    found = found ||
            os::File(os::Text("/proc/self/task/", thread, "/comm").c_str()).read(name).starts_with("iou-sqp-");
  });
  return found;
}

bool has_closed_ring() {
  bool found = false;
  for_each_mapping([&](uint64_t inode, uint64_t offset, Range) {
    if (offset != entries_offset) return;
    bool is_open = false;
    for_each_ring([&](int descriptor) { is_open = is_open || inode_of(descriptor) == inode; });
    found = found || !is_open;
  });
  return found;
}

}  // namespace gpuvm::guard::uring
