#include "preload/opencl/contexts.h"

#include "engine/device_lock.h"
#include "engine/policy.h"
#include "memory/device_cache.h"
#include "memory/lifecycle.h"
#include "memory/pending_io.h"
#include "os/workers.h"
#include "preload/opencl/shadow_device.h"

namespace gpuvm::preload {
namespace {

using engine::DevicesInUse;
using opencl::api;
using opencl::Api;
using opencl::info;

struct Context {
  cl_context handle;
  int held;                           // the program's references to it and to its queues
  os::Vector<ShadowDevice*> devices;  // the last used last
};

constinit os::Mutex mutex(os::Rank::contexts);
constinit os::NeverDestroyed<os::Vector<Context>> contexts;

Context* find_context(cl_context handle) {
  return contexts->find_if([&](const Context& context) { return context.handle == handle; });
}

// Holds null if the driver refuses.
os::Vector<cl_device_id> devices_of(cl_context context) {
  os::Vector<cl_device_id> ids;
  ids.resize(std::max(info<cl_uint, &Api::clGetContextInfo>(context, CL_CONTEXT_NUM_DEVICES), 1U));
  api(context).clGetContextInfo(context, CL_CONTEXT_DEVICES, ids.size() * sizeof ids[0], ids.data(), nullptr);
  return ids;
}

// Their events would keep the context alive.
Fences unfinished_io(cl_context context) {
  pending_io::forget_finished();
  Fences its = pending_io::fences_of({.has_fence = true});
  its.erase_if([&](const FenceRef& fence) {
    return engine::work_may_wait_for_program() || !fence.native() ||
           info<cl_context>(opencl::event_of(fence), CL_EVENT_CONTEXT) != context;
  });
  return its;
}

void end_context(const os::Vector<ShadowDevice*>& devices, Fences work) {
  const DriverScope in_driver;
  const FetchFor cause(Need::context_end);
  if (!devices.empty()) engine::await_device_users();
  for (ShadowDevice* device : devices)
    for (const FenceRef& fence : unfinished_work(*device)) work.push_back(fence);
  // The program would not have waited for it, and it keeps the context alive anyway.
  if (!work.empty()) dismiss_caller();
  pending_io::wait_for(work);
  work.clear();
  pending_io::forget_finished();
  for (ShadowDevice* device : devices)
    if (leave_device(*device)) os::destroy(device);
}

}  // namespace

void note_retained(cl_context handle) {
  if (!handle || in_forked_child) return;
  {
    const os::Locked locked(mutex);
    if (Context* known = find_context(handle)) return void(++known->held);
    contexts->push_back({handle, 1, {}});
  }
  for (cl_device_id id : devices_of(handle))
    if (id) engine::note_device(opencl::shares_host_memory(id)), prepare_for_shadows(id);
}

void note_released(cl_context handle) {
  if (in_forked_child) return;
  os::Vector<ShadowDevice*> devices;
  {
    const os::Locked locked(mutex);
    Context* context = find_context(handle);
    if (!context || --context->held > 0) return;
    devices = std::move(context->devices);
    contexts->erase(context);
  }
  const DriverScope in_driver;
  Fences io = unfinished_io(handle);
  if (io.empty() ? devices.empty() || !runtime_has_started() : !start_runtime())
    return end_context(devices, std::move(io));
  run_on_worker(Patience::while_it_progresses, [devices = std::move(devices), io = std::move(io)]() mutable {
    end_context(devices, std::move(io));
  });
}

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

void make_room_for(cl_mem memory, cl_context context) {
  constexpr size_t unit = 64 * KiB;
  const size_t bytes = align_down(info<size_t>(memory, CL_MEM_SIZE), unit);
  if (bytes < 4 * unit) return;
  const DevicesInUse devices(false);
  auto* device = static_cast<ShadowDevice*>(devices ? shadow_device(context) : nullptr);
  if (!device) return;
  const DriverScope in_driver;
  // The size and the tally's number travel in the callback's one word.
  const auto forget = [](cl_mem, void* word) {
    tallies[address_of(word) % unit].bytes -= align_down(address_of(word), unit);
  };
  void* word = reinterpret_cast<void*>(bytes + (&device->tally - tallies.data()));
  if (api(memory).clSetMemObjectDestructorCallback(memory, forget, word) != CL_SUCCESS) return;
  device->tally.bytes += bytes;
  for (const ShadowCaches caches; Device * other : caches)
    if (other->driven_by == DeviceApi::opencl && static_cast<ShadowDevice*>(other)->id == device->id)
      shrink_cache(*other, cache_budget(*other));
}

}  // namespace gpuvm::preload
