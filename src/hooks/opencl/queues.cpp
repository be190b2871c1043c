// The entry points for contexts and queues.
#include "hooks/opencl/call.h"
#include "hooks/program_code.h"
#include "memory/lifecycle.h"

namespace gpuvm::hooks {
namespace {

template <class Object>
Object created(Object object, cl_context context) {
  if (!object || !front_end) return object;
  if (!opencl::find_driver(object)) step_down("a driver makes objects whose calls gpuvm does not see");
  front_end->on_retain(context);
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
  if (error == CL_SUCCESS && front_end) front_end->on_retain(context_of(object));
  return error;
}

template <auto entry, class Object>
cl_int release(Object object) {
  const SignalsPostponed postponed(collector_signals);
  // No marker can be enqueued afterwards.
  if constexpr (std::is_same_v<Object, cl_command_queue>) pending_io::fences_of({.queue = object});
  if (front_end) front_end->on_release(context_of(object));
  return pass<entry>(object);
}

cl_int finish(cl_command_queue queue) {
  const uint64_t before = pending_io::latest_number();
  const cl_int error = wait_in_driver(api(queue).clFinish, queue);
  if (error == CL_SUCCESS) pending_io::forget_up_to(queue, before);
  return error;
}

}  // namespace

void cover_queues(Api& table, size_t driver_index) {
  constexpr size_t drivers = opencl::Driver::max_count;
  table.clCreateContext = os::thunk_for<ContextMaker<&Api::clCreateContext>::Thunk, drivers>(driver_index);
  table.clCreateContextFromType =
      os::thunk_for<ContextMaker<&Api::clCreateContextFromType>::Thunk, drivers>(driver_index);
  table.clCreateCommandQueue = create_queue<&Api::clCreateCommandQueue>;
  table.clCreateCommandQueueWithProperties = create_queue<&Api::clCreateCommandQueueWithProperties>;
  table.clRetainContext = retain<&Api::clRetainContext>;
  table.clRetainCommandQueue = retain<&Api::clRetainCommandQueue>;
  table.clReleaseContext = release<&Api::clReleaseContext>;
  table.clReleaseCommandQueue = release<&Api::clReleaseCommandQueue>;
  table.clFinish = finish;
}

}  // namespace gpuvm::hooks
