#include "stats/call_site.h"

#include <execinfo.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <string_view>

#include "os/objects.h"
#include "os/range.h"
#include "os/syscall.h"

namespace gpuvm {
namespace {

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

// libc's backtrace takes no lock of the loader's since glibc 2.35, unlike libunwind.
Recording::Stack capture_stack() {
  Recording::Stack stack{};
  constexpr int room = stack.size() + 8;  // for gpuvm's own frames too
  std::array<void*, room> addresses;
  const size_t depth = std::max(0, backtrace(addresses.data(), room));
  size_t size = 0;
  os::Object object;
  uint32_t module = 0;
  for (void* address : std::span(addresses.data(), depth)) {
    if (!object.segment_at(address_of(address))) {
      object = os::wait_for_object_at(address_of(address));
      module = 0;
    }
    const bool is_own = object.segment_at(reinterpret_cast<Address>(&capture_stack));
    if (object.segments.empty() || is_own || size == stack.size()) continue;
    if (!module) module = find_module(object.name);
    stack[size++] = {module, static_cast<uint32_t>(address_of(address) - object.base)};
  }
  return stack;
}

}  // namespace

void prepare_call_sites() {
  void* address = nullptr;
  if (recording) backtrace(&address, 1);
}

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
