#include "hooks/opencl/host_ptr.h"

#include "engine/tracking.h"
#include "hooks/handle_map.h"
#include "os/process.h"

namespace gpuvm::hooks::host_ptr {
namespace {

enum class State : uint8_t { in_use, mapped_whole, abandoned };

struct Object {
  Range bytes;
  State state = State::in_use;
};

constinit HandleMap<Object> objects;

// Returns the bytes that `change` returns, or none if the object is not one of these.
template <class Change>
Range change_object(cl_mem memory, Change change) {
  Range bytes;
  if (in_forked_child) return bytes;
  objects.update(memory, [&](Object& object) {
    bytes = change(object);
    return true;
  });
  return bytes;
}

void on_destruction(cl_mem memory, void*) {
  engine::end_sharing(change_object(
      memory, [](Object& object) { return object.state == State::abandoned ? Range{} : object.bytes; }));
  if (!in_forked_child) objects.update(memory, [](Object&) { return false; });
}

}  // namespace

void share_while(cl_mem memory, Range bytes) {
  if (!memory) return engine::end_sharing(bytes);
  if (in_forked_child) return;
  if (opencl::api(memory).clSetMemObjectDestructorCallback(memory, on_destruction, nullptr) == CL_SUCCESS)
    objects.add(memory, {bytes});
}

bool contains(cl_mem memory) { return objects.contains(memory); }

void before_map_or_unmap(cl_mem memory) {
  engine::begin_sharing(change_object(memory, [](Object& object) {
    return std::exchange(object.state, State::in_use) == State::abandoned ? object.bytes : Range{};
  }));
}

void after_blocking_write_map(cl_mem memory, Range bytes) {
  change_object(memory, [&](Object& object) {
    if (object.state == State::in_use && object.bytes == bytes) object.state = State::mapped_whole;
    return Range{};
  });
}

void before_release(cl_mem memory) {
  engine::end_sharing(change_object(memory, [](Object& object) {
    if (object.state != State::mapped_whole) return Range{};
    object.state = State::abandoned;
    return object.bytes;
  }));
}

}  // namespace gpuvm::hooks::host_ptr
