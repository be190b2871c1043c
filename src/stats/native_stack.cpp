#include "stats/native_stack.h"

#include <algorithm>
#include <string_view>

#include "os/sandbox.h"
#include "os/syscall.h"
#include "stats/tables.h"

namespace gpuvm {
namespace {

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

Address own_frame() { return address_of(__builtin_frame_address(0)); }

}  // namespace

bool Trail::is_intact() const {
  os::StackReader reader(own_frame());
  return std::ranges::all_of(std::span(steps.data(), size), [&](const Step& step) {
    return reader.word_at(step.place) == step.return_address;
  });
}

Trail read_native_stack(os::Registers registers, Locking locking, bool (*is_end)(Address),
                        std::span<Recording::Frame> frames) {
  Trail trail;
  os::StackReader reader(own_frame());
  os::Object object;
  uint32_t module = 0;
  for (Address address = 0; (address = registers.instruction()) && !is_end(address);) {
    if (!object.segment_at(address)) {
      object = locking == Locking::never ? os::object_at(address) : os::wait_for_object_at(address);
      module = 0;
    }
    if (!object.segment_at(address)) break;
    if (!object.segment_at(reinterpret_cast<Address>(&own_frame))) {
      if (!module) module = module_named(object.name);
      // Readers look one byte before a return address.
      frames.front() = {module, static_cast<uint32_t>(address - object.base + registers.was_interrupted)};
      frames = frames.subspan(1);
    }
    if (frames.empty() || trail.size == trail.steps.size()) break;
    const Address place = os::step_to_caller(registers, object, reader);
    if (!place) break;
    trail.steps[trail.size++] = {place, registers.instruction()};
  }
  return trail;
}

}  // namespace gpuvm
