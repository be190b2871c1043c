// Commands that use host memory without being transfers: mapping, shared virtual memory, and the program's own
// code run as a command.
#include "device/opencl/image_layout.h"
#include "hooks/opencl/call.h"
#include "hooks/opencl/host_ptr.h"
#include "hooks/opencl/reach.h"
#include "hooks/opencl/versions.h"
#include "memory/provenance.h"
#include "os/slots.h"
#include "stats/call_site.h"

namespace gpuvm::hooks {
namespace {

// The driver may have taken it from malloc, on a thread of its own.
void note_drivers_memory(Range bytes) {
  if (front_end) leave_to_driver(bytes);
}

// The driver copies a native kernel's arguments, and writes into them, so they have no room for gpuvm's word.
template <class... Arguments>
struct HostFunction {
  template <size_t slot>
  struct Thunk {
    static void call(Arguments... arguments) {
      run_callback(reinterpret_cast<decltype(&call)>(Stock::targets[slot].load()), arguments...);
    }
  };
  using Stock = os::Slots<Thunk, 32>;
};

// `enqueue` makes the real call, with the function and the event pointer that it is given. A function beyond
// the stock is never retired. Preloaded, even linked arrays are settled; else that is left to the program.
template <class Enqueue, class... Arguments>
cl_int enqueue_function(cl_command_queue queue, void (*function)(Arguments...), cl_event* event,
                        Enqueue enqueue) {
  if (!function || !front_end) return enqueue(function, event);
  prepare_for_callback();
  if (void* thunk = HostFunction<Arguments...>::Stock::wrap(reinterpret_cast<void*>(function)))
    function = reinterpret_cast<decltype(function)>(thunk);
  const cl_int error = enqueue_using(queue, {{Range::everything(), Access::write}}, Duration::lengthy, event,
                                     [&](cl_event* out) { return enqueue(function, out); });
  if (error != CL_SUCCESS) retire_callback();
  return error;
}

cl_int run_native_kernel(cl_command_queue queue, void (*function)(void*), void* arguments, size_t bytes,
                         cl_uint object_count, const cl_mem* objects, const void** places, cl_uint wait_count,
                         const cl_event* waits, cl_event* event) {
  const cl_int error = enqueue_function(queue, function, event, [&](auto wrapped, cl_event* out) {
    return call_command(api(queue).clEnqueueNativeKernel, queue, wrapped, arguments, bytes, object_count,
                        objects, places, wait_count, waits, out);
  });
  versions::note_anything();
  return error;
}

cl_int free_svm(cl_command_queue queue, cl_uint count, void** pointers,
                void (*function)(cl_command_queue, cl_uint, void**, void*), void* data, cl_uint wait_count,
                const cl_event* waits, cl_event* event) {
  return enqueue_function(queue, function, event, [&](auto wrapped, cl_event* out) {
    return pass_command<&Api::clEnqueueSVMFree>(queue, count, pointers, wrapped, data, wait_count, waits, out);
  });
}

// Either end may be ordinary memory.
cl_int copy_svm(cl_command_queue queue, cl_bool blocking, void* to, const void* from, size_t bytes,
                cl_uint wait_count, const cl_event* waits, cl_event* event) {
  const HostUse target{Range::of(to, bytes), Access::write};
  const HostUse source{Range::of(from, bytes), Access::read};
  const CallScope scope("clEnqueueSVMMemcpy");
  const cl_int error = enqueue_using(
      queue, {target, source}, blocking ? Duration::blocking : Duration::lengthy, event, [&](cl_event* out) {
        return pass_command<&Api::clEnqueueSVMMemcpy>(queue, blocking, to, from, bytes, wait_count, waits, out);
      });
  if (error == CL_SUCCESS)
    count_transfer(queue, is_drivers(target.bytes) ? Direction::upload : Direction::download, bytes, blocking,
                   {false, Bypass::svm});
  return error;
}

void count_map(cl_command_queue queue, size_t bytes, bool blocking) {
  count(Counter::maps);
  count(Counter::mapped, bytes);
  if (blocking) SiteScope::note_end_of(queue);
}

cl_int map_svm(cl_command_queue queue, cl_bool blocking, cl_map_flags flags, void* memory, size_t bytes,
               cl_uint wait_count, const cl_event* waits, cl_event* event) {
  const CallScope scope("clEnqueueSVMMap");
  const cl_int error =
      pass_command<&Api::clEnqueueSVMMap>(queue, blocking, flags, memory, bytes, wait_count, waits, event);
  if (error == CL_SUCCESS) count_map(queue, bytes, blocking);
  return error;
}

cl_int fill_svm(cl_command_queue queue, void* to, const void* pattern, size_t pattern_bytes, size_t bytes,
                cl_uint wait_count, const cl_event* waits, cl_event* event) {
  return enqueue_using(queue, {{Range::of(to, bytes), Access::write}}, Duration::lengthy, event,
                       [&](cl_event* out) {
                         return pass_command<&Api::clEnqueueSVMMemFill>(queue, to, pattern, pattern_bytes,
                                                                        bytes, wait_count, waits, out);
                       });
}

void* allocate_svm(cl_context context, cl_svm_mem_flags flags, size_t bytes, cl_uint alignment) {
  void* memory = pass<&Api::clSVMAlloc>(context, flags, bytes, alignment);
  if (memory) note_drivers_memory(Range::of(memory, bytes));
  if (memory && front_end) reach::note_svm_allocation(flags);
  return memory;
}

void note_mapped(cl_command_queue queue, cl_mem memory, const HostLayout& view, bool blocking) {
  count_map(queue, view.payload(), blocking);
  if (!host_ptr::contains(memory)) note_drivers_memory(view.span());
  if (front_end && !in_forked_child) reach::note_mapping(memory);
  versions::begin_sharing(memory);
}

void* map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags, size_t offset,
                 size_t bytes, cl_uint wait_count, const cl_event* waits, cl_event* event, cl_int* error) {
  const CallScope scope("clEnqueueMapBuffer");
  SmallArguments::settle_all(wait_count, waits, event, error);
  host_ptr::before_map_or_unmap(buffer);
  const InQueue enqueuing(queue);
  void* view = call_creating(error, api(queue).clEnqueueMapBuffer, queue, buffer, blocking, flags, offset,
                             bytes, wait_count, waits, event);
  if (view) note_mapped(queue, buffer, HostLayout::of_bytes(view, bytes), blocking);
  if (view && blocking && flags & CL_MAP_WRITE)
    host_ptr::after_blocking_write_map(buffer, Range::of(view, bytes));
  return view;
}

void* map_image(cl_command_queue queue, cl_mem image, cl_bool blocking, cl_map_flags flags,
                const size_t* origin, const size_t* region, size_t* row_pitch, size_t* slice_pitch,
                cl_uint wait_count, const cl_event* waits, cl_event* event, cl_int* error) {
  const CallScope scope("clEnqueueMapImage");
  SmallArguments::settle_all(origin, region, row_pitch, slice_pitch, wait_count, waits, event, error);
  const InQueue enqueuing(queue);
  void* view = call_creating(error, api(queue).clEnqueueMapImage, queue, image, blocking, flags, origin, region,
                             row_pitch, slice_pitch, wait_count, waits, event);
  if (view)
    note_mapped(queue, image,
                opencl::layout_of(image, view, region, *row_pitch, slice_pitch ? *slice_pitch : 0), blocking);
  return view;
}

cl_int unmap(cl_command_queue queue, cl_mem memory, void* view, cl_uint wait_count, const cl_event* waits,
             cl_event* event) {
  host_ptr::before_map_or_unmap(memory);
  const InQueue until_noted(queue);
  const cl_int error =
      pass_command<&Api::clEnqueueUnmapMemObject>(queue, memory, view, wait_count, waits, event);
  if (error != CL_SUCCESS) return error;
  versions::end_sharing(memory);
  if (!in_forked_child) reach::note_unmapping(memory);
  return error;
}

}  // namespace

void cover_host_commands(Api& table) {
  table.clEnqueueNativeKernel = run_native_kernel;
  table.clEnqueueMapBuffer = map_buffer;
  table.clEnqueueMapImage = map_image;
  table.clEnqueueUnmapMemObject = unmap;
  table.clSVMAlloc = allocate_svm;
  table.clEnqueueSVMFree = free_svm;
  table.clEnqueueSVMMemcpy = copy_svm;
  table.clEnqueueSVMMemFill = fill_svm;
  table.clEnqueueSVMMap = map_svm;
  table.clEnqueueSVMUnmap = pass_command<&Api::clEnqueueSVMUnmap>;
  table.clEnqueueSVMMigrateMem = pass_command<&Api::clEnqueueSVMMigrateMem>;
}

}  // namespace gpuvm::hooks
