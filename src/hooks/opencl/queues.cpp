// The entry points for contexts and queues.
#include "hooks/opencl/call.h"
#include "hooks/opencl/reach.h"
#include "memory/running_kernels.h"
#include "memory/step_down.h"
#include "os/slots.h"

namespace gpuvm::hooks {
namespace {

template <class Object>
Object created(Object object, cl_context context) {
  if (!object || !front_end) return object;
  if (!opencl::find_driver(object))
    step_down(Level::untouched, "a driver makes objects whose calls gpuvm does not see",
              "Use another OpenCL driver, or report this.");
  front_end->on_retain(context);
  return object;
}

// `Devices` is their count and list, or their type.
template <auto entry, class... Devices>
struct ContextMaker {
  template <size_t index>
  struct Thunk {
    static cl_context call(const cl_context_properties* properties, Devices... devices, ErrorFunction function,
                           void* data, cl_int* error) {
      SmallArguments::settle_all(properties, devices..., error);
      wrap_error_callback(function, data);
      cl_context context =
          call_driver(opencl::driver_at(index).original.*entry, properties, devices..., function, data, error);
      if (context && front_end) reach::note_context(context);
      return created(context, context);
    }
  };
};

template <auto entry, class... Rest>
cl_command_queue create_queue(cl_context context, cl_device_id id, Rest... rest) {
  cl_command_queue queue = pass<entry>(context, id, rest...);
  if (queue && front_end) front_end->on_new_queue(id);
  return created(queue, context);
}

cl_context context_of(cl_context context) { return context; }
cl_context context_of(cl_command_queue queue) { return info<cl_context>(queue, CL_QUEUE_CONTEXT); }

template <auto entry, class Object>
cl_int retain(Object object) {
  const cl_int error = pass<entry>(object);
  if (error != CL_SUCCESS || !front_end) return error;
  front_end->on_retain(context_of(object));
  count_reference(object);
  return error;
}

template <auto entry, class Object>
cl_int release(Object object) {
  const SignalsBlocked blocked(collector_signals);
  // No marker can be enqueued afterwards.
  if constexpr (std::is_same_v<Object, cl_command_queue>)
    pending_io::give_fences(object), forget_kernels_of(object);
  if (front_end) front_end->on_release(context_of(object));
  before_dropping_reference(object);
  return pass<entry>(object);
}

cl_int finish(cl_command_queue queue) {
  const uint64_t before = pending_io::latest_number();
  const cl_int error = wait_in_driver(api(queue).clFinish, queue);
  if (error == CL_SUCCESS) pending_io::forget_up_to(queue, before);
  SiteScope::note_end_of(queue);
  return error;
}

}  // namespace

void cover_queues(Api& table, size_t driver_index) {
  constexpr size_t drivers = opencl::Driver::max_count;
  table.clCreateContext =
      os::thunk_for<ContextMaker<&Api::clCreateContext, cl_uint, const cl_device_id*>::Thunk, drivers>(
          driver_index);
  table.clCreateContextFromType =
      os::thunk_for<ContextMaker<&Api::clCreateContextFromType, cl_device_type>::Thunk, drivers>(driver_index);
  table.clCreateCommandQueue = create_queue<&Api::clCreateCommandQueue>;
  table.clCreateCommandQueueWithProperties = create_queue<&Api::clCreateCommandQueueWithProperties>;
  table.clRetainContext = retain<&Api::clRetainContext>;
  table.clRetainCommandQueue = retain<&Api::clRetainCommandQueue>;
  table.clReleaseContext = release<&Api::clReleaseContext>;
  table.clReleaseCommandQueue = release<&Api::clReleaseCommandQueue>;
  table.clFinish = finish;
}

}  // namespace gpuvm::hooks
