#include "hooks/opencl/host_ptr.h"

#include "hooks/handle_map.h"
#include "memory/lifecycle.h"
#include "memory/settle.h"
#include "os/pages.h"
#include "os/vector.h"

namespace gpuvm::preload::wrapped {
namespace {

enum class State : uint8_t { in_use, mapped_whole, abandoned };

struct Wrapper {
  Range bytes;
  State state = State::in_use;
};

constinit HandleMap<Wrapper> wrappers;
constinit os::Mutex mutex(os::Rank::handles);
constinit os::NeverDestroyed<os::Vector<Range>>
    ranges;  // one for each wrapper that counts, so some may be equal

void end(Range bytes) {
  if (bytes.empty() || in_forked_child()) return;
  const os::Locked locked(mutex);
  if (Range* found = ranges->find_if([&](Range range) { return range == bytes; })) ranges->erase(found);
}

// Returns the bytes that `change` returns, or none if the object is no wrapper.
template <class Change>
Range change_wrapper(cl_mem memory, Change change) {
  Range bytes;
  if (in_forked_child()) return bytes;
  wrappers.update(memory, [&](Wrapper& wrapper) {
    bytes = change(wrapper);
    return true;
  });
  return bytes;
}

void on_destruction(cl_mem memory, void*) {
  end(change_wrapper(
      memory, [](Wrapper& wrapper) { return wrapper.state == State::abandoned ? Range{} : wrapper.bytes; }));
  if (!in_forked_child()) wrappers.update(memory, [](Wrapper&) { return false; });
}

}  // namespace

void begin(Range bytes) {
  if (bytes.empty() || in_forked_child()) return;
  {
    const os::Locked locked(mutex);
    ranges->push_back(bytes);
  }
  release(bytes.outer(os::page_size()));  // a neighbour's pin would overlap the driver's
}

void end_with(cl_mem memory, Range bytes) {
  if (!memory) return end(bytes);
  if (in_forked_child()) return;
  if (opencl::api(memory).clSetMemObjectDestructorCallback(memory, on_destruction, nullptr) == CL_SUCCESS)
    wrappers.add(memory, {bytes});
}

bool overlaps(Range bytes) {
  if (in_forked_child()) return false;
  const os::Locked locked(mutex);
  return ranges->find_if([&](Range range) { return range.overlaps(bytes); });
}

bool is_wrapper(cl_mem memory) { return wrappers.contains(memory); }

void before_map_or_unmap(cl_mem memory) {
  begin(change_wrapper(memory, [](Wrapper& wrapper) {
    return std::exchange(wrapper.state, State::in_use) == State::abandoned ? wrapper.bytes : Range{};
  }));
}

void after_blocking_write_map(cl_mem memory, Range bytes) {
  change_wrapper(memory, [&](Wrapper& wrapper) {
    if (wrapper.state == State::in_use && wrapper.bytes == bytes) wrapper.state = State::mapped_whole;
    return Range{};
  });
}

void before_release(cl_mem memory) {
  end(change_wrapper(memory, [](Wrapper& wrapper) {
    if (wrapper.state != State::mapped_whole) return Range{};
    wrapper.state = State::abandoned;
    return wrapper.bytes;
  }));
}

}  // namespace gpuvm::preload::wrapped
