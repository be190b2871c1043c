#include "preload/opencl/contexts.h"

#include "engine/device_lock.h"
#include "hooks/opencl/call.h"
#include "hooks/program_code.h"
#include "memory/device_cache.h"
#include "memory/lifecycle.h"
#include "memory/pending_io.h"
#include "os/slots.h"

namespace gpuvm::preload {
namespace {

// The bytes of the program's memory objects on one device, over all contexts.
struct Tally {
  std::atomic<cl_device_id> device;
  std::atomic<size_t> bytes;
};
constinit std::array<Tally, 64> tallies{};

Tally& tally_of(cl_device_id device) {
  for (Tally& tally : tallies)
    if (cl_device_id seen = nullptr; tally.device.compare_exchange_strong(seen, device) || seen == device)
      return tally;
  return tallies.back();
}

class ShadowDevice final : public opencl::ClDevice {
 public:
  ShadowDevice(cl_context its_context, cl_device_id its_id)
      : ClDevice(its_context, its_id, nullptr), tally(tally_of(id)) {}

  size_t room() override { return memory_bytes - std::min(memory_bytes, tally.bytes.load()); }

  Tally& tally;
};

struct Context {
  cl_context handle;
  int held;                           // the program's references to it and to its queues
  os::Vector<ShadowDevice*> devices;  // the last used last
};

constinit os::Mutex mutex(os::Rank::contexts);
constinit os::NeverDestroyed<os::Vector<Context>> contexts;
constinit std::atomic<bool> own_memory_seen = false;

Context* find_context(cl_context handle) {
  return contexts->find_if([&](const Context& context) { return context.handle == handle; });
}

void note_held(cl_context handle) {
  if (!handle || in_forked_child()) return;
  const os::Locked locked(mutex);
  Context* context = find_context(handle);
  ++(context ? *context : contexts->push_back({handle, 0, {}})).held;
}

// Before the driver hears of it, while the context still works.
void note_let_go(cl_context handle) {
  if (in_forked_child()) return;
  os::Vector<ShadowDevice*> devices;
  {
    const os::Locked locked(mutex);
    Context* context = find_context(handle);
    if (!context || --context->held > 0) return;
    devices = std::move(context->devices);
    contexts->erase(context);
  }
  const guard::DriverScope in_driver;
  in_flight::end_context(handle, !any_user_event_unset());
  if (devices.empty()) return;
  const DevicesLocked ending;
  for (ShadowDevice* device : devices) {
    leave_device(*device);
    os::destroy(device);
  }
}

os::Vector<ShadowDevice*> all_devices() {
  os::Vector<ShadowDevice*> all;
  const os::Locked locked(mutex);
  for (const Context& context : *contexts)
    for (ShadowDevice* device : context.devices) all.push_back(device);
  return all;
}

// Holds null if the driver refuses.
os::Vector<cl_device_id> devices_of(cl_context context) {
  os::Vector<cl_device_id> ids;
  ids.resize(std::max(info<cl_uint, &Api::clGetContextInfo>(context, CL_CONTEXT_NUM_DEVICES), 1U));
  api(context).clGetContextInfo(context, CL_CONTEXT_DEVICES, ids.size() * sizeof ids[0], ids.data(), nullptr);
  return ids;
}

void note_devices(cl_context context) {
  for (cl_device_id id : devices_of(context))
    if (id && !opencl::shares_host_memory(id)) own_memory_seen = true;
}

template <class Object>
Object created(Object object, cl_context context) {
  if (!object) return object;
  if (!opencl::find_driver(object)) step_down("a driver makes objects whose calls gpuvm does not see");
  note_held(context);
  return object;
}

template <auto entry, class = decltype(entry)>
struct ContextMaker;

template <auto entry, class... Arguments>
struct ContextMaker<entry, cl_context (*Api::*)(Arguments...)> {
  template <size_t index>
  struct Thunk {
    static cl_context call(Arguments... arguments) {
      SmallArguments::settle_all(arguments...);
      cl_context context = call_driver(opencl::driver_at(index).original.*entry, as_program_code(arguments)...);
      if (context) note_devices(context);
      return created(context, context);
    }
  };
};

template <auto entry, class... Rest>
cl_command_queue create_queue(cl_context context, cl_device_id id, Rest... rest) {
  cl_command_queue queue = pass<entry>(context, id, rest...);
  if (queue) call_driver(opencl::retain_permanently_on_pocl, id);  // for gpuvm's markers in it
  return created(queue, context);
}

cl_context context_of(cl_context context) { return context; }
cl_context context_of(cl_command_queue queue) { return info<cl_context>(queue, CL_QUEUE_CONTEXT); }

template <auto entry, class Object>
cl_int retain(Object object) {
  const cl_int error = pass<entry>(object);
  if (error == CL_SUCCESS) note_held(context_of(object));
  return error;
}

template <auto entry, class Object>
cl_int let_go(Object object) {
  if constexpr (std::is_same_v<Object, cl_command_queue>)
    if (!in_forked_child()) in_flight::before_release(object);
  note_let_go(context_of(object));
  return pass<entry>(object);
}

}  // namespace

opencl::ClDevice* shadow_device(cl_context handle, cl_device_id id) {
  const os::Locked locked(mutex);
  Context* context = find_context(handle);
  if (!context) return nullptr;
  os::Vector<ShadowDevice*>& devices = context->devices;
  if (!id) id = devices.empty() ? devices_of(handle)[0] : devices.back()->id;
  if (!id) return nullptr;
  ShadowDevice** found = devices.find_if([&](const ShadowDevice* device) { return device->id == id; });
  if (!found) return devices.push_back(os::create<ShadowDevice>(handle, id));
  std::swap(*found, devices.back());
  return devices.back();
}

bool any_device_has_own_memory() { return own_memory_seen; }

void make_room_for(cl_mem memory, cl_context context) {
  constexpr size_t unit = 64 * KiB;
  const size_t bytes = align_down(info<size_t>(memory, CL_MEM_SIZE), unit);
  if (bytes < 4 * unit) return;
  const DevicesInUse admission(false);
  auto* device = static_cast<ShadowDevice*>(admission ? shadow_device(context) : nullptr);
  if (!device) return;
  const guard::DriverScope in_driver;
  // The size and the tally's number travel in the callback's one word.
  const auto forget = [](cl_mem, void* word) {
    tallies[address_of(word) % unit].bytes -= align_down(address_of(word), unit);
  };
  void* word = reinterpret_cast<void*>(bytes + (&device->tally - tallies.data()));
  if (api(memory).clSetMemObjectDestructorCallback(memory, forget, word) != CL_SUCCESS) return;
  device->tally.bytes += bytes;
  for (ShadowDevice* other : all_devices())
    if (other->id == device->id) shrink_cache(*other, cache_budget(*other));
}

bool yield_device_memory() {
  const DevicesInUse admission(false);
  if (!admission) return false;
  const guard::DriverScope in_driver;
  bool freed = false;
  for (ShadowDevice* device : all_devices()) {
    freed |= !cache_holds_at_most(*device, 0);
    shrink_cache(*device, 0);
  }
  return freed;
}

void cover_contexts(Api& table, size_t driver_index) {
  constexpr size_t drivers = opencl::Driver::max_count;
  table.clCreateContext = os::thunk_for<ContextMaker<&Api::clCreateContext>::Thunk, drivers>(driver_index);
  table.clCreateContextFromType =
      os::thunk_for<ContextMaker<&Api::clCreateContextFromType>::Thunk, drivers>(driver_index);
  table.clCreateCommandQueue = create_queue<&Api::clCreateCommandQueue>;
  table.clCreateCommandQueueWithProperties = create_queue<&Api::clCreateCommandQueueWithProperties>;
  table.clRetainContext = retain<&Api::clRetainContext>;
  table.clRetainCommandQueue = retain<&Api::clRetainCommandQueue>;
  table.clReleaseContext = let_go<&Api::clReleaseContext>;
  table.clReleaseCommandQueue = let_go<&Api::clReleaseCommandQueue>;
  table.clFinish = in_flight::finish;
}

}  // namespace gpuvm::preload
