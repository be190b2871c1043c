#include "stats/native_stack.h"

#include <execinfo.h>
#include <unwind.h>

#include <algorithm>
#include <string_view>

#include "os/sandbox.h"
#include "os/syscall.h"
#include "stats/tables.h"

namespace gpuvm {
namespace {

struct {
  decltype(&_Unwind_GetIPInfo) instruction;
  decltype(&_Unwind_GetCFA) stack_pointer;
  std::atomic<decltype(&_Unwind_Backtrace)> walk;  // set last
} constinit unwinder{};

// The loader's name for an object is empty for the executable, and may be relative.
uint32_t module_named(std::string_view name) {
  if (name.starts_with('/')) return find_module(name);
  if (os::sandboxed) return 0;
  decltype(Recording::Module::path) path;
  const long size = name.empty() ? os::sys(SYS_readlink, "/proc/self/exe", path.data(), path.size())
                                 : os::sys(SYS_getcwd, path.data(), path.size());  // counts the terminator
  if (size <= 0 || size + name.size() >= path.size()) return 0;
  if (!name.empty()) path[size - 1] = '/';
  std::copy(name.begin(), name.end(), &path[size]);
  return find_module({path.data(), size + name.size()});
}

[[gnu::no_sanitize("address", "thread")]] Address word_at(Address place) {
  return *reinterpret_cast<const Address*>(place);
}

struct Walk {
  Origin origin;
  bool (*is_end)(Address);
  std::span<Recording::Frame> room;
  Trail& trail;
  bool has_begun = false;
  os::Object object = {};
  uint32_t module = 0;

  // False at the end.
  bool visit(_Unwind_Context* context) {
    int was_interrupted = 0;
    const Address address = unwinder.instruction(context, &was_interrupted);
    const Address stack_pointer = unwinder.stack_pointer(context);
    if (has_begun) {
      const Address place = stack_pointer - sizeof(Address);
      if (!address || trail.size == trail.steps.size()) return false;
      trail.is_whole &= !was_interrupted && word_at(place) == address;
      trail.steps[trail.size++] = {place, address};
    }
    has_begun |= address == origin.instruction && stack_pointer == origin.stack_pointer;
    if (!has_begun) return true;
    if (is_end(address)) return false;
    add(address + (was_interrupted ? 1 : 0));  // readers look one byte before a return address
    return !room.empty();
  }

  void add(Address address) {
    if (!object.segment_at(address)) {
      object = os::wait_for_object_at(address);
      module = 0;
    }
    if (object.segments.empty() || object.segment_at(reinterpret_cast<Address>(&load_unwinder))) return;
    if (!module) module = module_named(object.name);
    room.front() = {module, static_cast<uint32_t>(address - object.base)};
    room = room.subspan(1);
  }
};

}  // namespace

// Innermost first, so that no place is read that unwinding would not read.
bool Trail::is_intact() const {
  return std::ranges::all_of(std::span(steps.data(), size),
                             [](const Step& step) { return word_at(step.place) == step.return_address; });
}

void load_unwinder() {
  void* address = nullptr;
  backtrace(&address, 1);
}

void adopt_if_unwinder(const os::Object& object) {
  if (unwinder.walk || !std::string_view(object.name).ends_with("/libgcc_s.so.1")) return;
  const os::DynamicSymbols symbols = object.symbols();
  const auto find = [&]<class Function>(const char* name, Function) {
    return reinterpret_cast<Function>(symbols.address_of(symbols.find(name)));
  };
  unwinder.instruction = find("_Unwind_GetIPInfo", unwinder.instruction);
  unwinder.stack_pointer = find("_Unwind_GetCFA", unwinder.stack_pointer);
  unwinder.walk = find("_Unwind_Backtrace", unwinder.walk.load());
}

void read_native_stack(Origin origin, bool (*is_end)(Address), std::span<Recording::Frame> frames,
                       Trail& trail) {
  Walk walk{origin, is_end, frames, trail};
  const auto visit = [](_Unwind_Context* context, void* opaque) {
    return static_cast<Walk*>(opaque)->visit(context) ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  if (const auto unwind = unwinder.walk.load()) unwind(visit, &walk);
}

}  // namespace gpuvm
