#include "stats/call_site.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <string_view>

#include "os/range.h"
#include "os/symbols.h"
#include "os/syscall.h"

namespace gpuvm {
namespace {

using Backtrace = int (*)(void** addresses, int room);

// libunwind stays private: its _Unwind_* symbols would break C++ exceptions in the program. libc's backtrace
// does the same job more slowly.
Backtrace unwinder() {
  static constinit std::atomic<Backtrace> found;
  if (!found) {
    void* library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    void* function = library ? os::real_dlsym()(library, "unw_backtrace") : nullptr;
    if (!function) dlerror();
    found = function ? reinterpret_cast<Backtrace>(function) : backtrace;
  }
  return found;
}

// FNV-1a, never 0.
uint64_t hash(std::string_view bytes, uint64_t value = 0xcbf2'9ce4'8422'2325) {
  for (const unsigned char byte : bytes) value = (value ^ byte) * 0x100'0000'01b3;
  return value ? value : 1;
}

// The index of the entry with this key, which `fill` completes if it is new; or 0 if there is no room.
template <class Table, class Fill>
size_t find_or_claim(Table& table, uint64_t key, Fill fill) {
  constexpr size_t most_probes = 64;
  for (size_t probe = 0; probe < most_probes; ++probe) {
    const size_t index = 1 + (key + probe) % (table.size() - 1);
    uint64_t owner = 0;
    if (table[index].key.compare_exchange_strong(owner, key))
      fill(table[index]);
    else if (owner != key)
      continue;
    return index;
  }
  return 0;
}

// The loader's name for an object is empty for the executable, and may be relative.
uint32_t find_module(std::string_view name) {
  decltype(Recording::Module::path) path{};
  long size = 0;
  if (name.empty()) {
    size = os::sys(SYS_readlink, "/proc/self/exe", path.data(), path.size() - 1);
  } else if (name.front() != '/') {
    size = os::sys(SYS_getcwd, path.data(), path.size() - 1);  // counts the terminator
    if (size > 0) path[size - 1] = '/';
  }
  if (size < 0 || size + name.size() >= path.size()) return 0;
  std::copy(name.begin(), name.end(), &path[size]);
  return find_or_claim(recording->modules, hash(path.data()),
                       [&](Recording::Module& module) { module.path = path; });
}

struct Walk {
  std::span<void*> addresses;
  std::span<Recording::Frame> frames;  // one for each address; gpuvm's own stay empty
};

int place_frames(dl_phdr_info* object, size_t, void* data) {
  const Walk& walk = *static_cast<Walk*>(data);
  for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X)) continue;
    const auto offset = [&](auto* code) { return reinterpret_cast<Address>(code) - object->dlpi_addr; };
    const auto holds = [&](auto* code) { return offset(code) - segment.p_vaddr < segment.p_memsz; };
    if (holds(&place_frames)) continue;
    uint32_t module = 0;
    for (size_t index = 0; index < walk.addresses.size(); ++index) {
      if (!holds(walk.addresses[index])) continue;
      if (!module) module = find_module(object->dlpi_name);
      walk.frames[index] = {module, static_cast<uint32_t>(offset(walk.addresses[index]))};
    }
  }
  return 0;
}

Recording::Stack capture_stack() {
  Recording::Stack stack{};
  constexpr int room = stack.size() + 8;  // for gpuvm's own frames too
  std::array<void*, room> addresses;
  std::array<Recording::Frame, room> frames{};
  const size_t depth = std::max(0, unwinder()(addresses.data(), room));
  Walk walk{{addresses.data(), depth}, frames};
  dl_iterate_phdr(place_frames, &walk);
  size_t size = 0;
  for (const Recording::Frame frame : frames)
    if (frame.address != 0 && size < stack.size()) stack[size++] = frame;
  return stack;
}

}  // namespace

SiteId find_call_site(const char* call) {
  const int programs_errno = errno;
  const Recording::Stack stack = capture_stack();
  errno = programs_errno;
  const uint64_t key = hash({reinterpret_cast<const char*>(&stack), sizeof stack}, hash(call));
  return find_or_claim(recording->sites, key, [&](Recording::Site& site) {
    std::copy_n(call, std::min(std::string_view(call).size(), site.call.size() - 1), site.call.begin());
    site.stack = stack;
  });
}

}  // namespace gpuvm
