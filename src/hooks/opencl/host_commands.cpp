// Commands that use host memory without being transfers: mapping, shared virtual memory, and the program's own
// code run as a command.
#include "device/opencl/image_layout.h"
#include "hooks/opencl/call.h"
#include "hooks/opencl/host_ptr.h"
#include "hooks/opencl/versions.h"
#include "hooks/program_code.h"
#include "memory/lifecycle.h"
#include "memory/provenance.h"

namespace gpuvm::hooks {
namespace {

// The program's own code may touch anything. Whoever links gpuvm settles what that needs.
HostUse any_memory() { return front_end ? HostUse{Range::everything(), Access::write} : HostUse{}; }

// The driver may have taken it from malloc, on a thread of its own.
void note_drivers_memory(Range bytes) {
  if (front_end) exclude(bytes);
}

cl_int run_native_kernel(cl_command_queue queue, void (*function)(void*), void* arguments, size_t bytes,
                         cl_uint object_count, const cl_mem* objects, const void** places, cl_uint wait_count,
                         const cl_event* waits, cl_event* event) {
  const cl_int error = enqueue_using(queue, {any_memory()}, Duration::lengthy, event, [&](cl_event* out) {
    return call_command(api(queue).clEnqueueNativeKernel, queue, as_program_code(function), arguments, bytes,
                        object_count, objects, places, wait_count, waits, out);
  });
  versions::note_anything();
  return error;
}

cl_int free_svm(cl_command_queue queue, cl_uint count, void** pointers,
                void (*function)(cl_command_queue, cl_uint, void**, void*), void* data, cl_uint wait_count,
                const cl_event* waits, cl_event* event) {
  return enqueue_using(queue, {function ? any_memory() : HostUse{}}, Duration::lengthy, event,
                       [&](cl_event* out) {
                         return pass_command<&Api::clEnqueueSVMFree>(
                             queue, count, pointers, as_program_code(function), data, wait_count, waits, out);
                       });
}

// Either end may be ordinary memory.
cl_int copy_svm(cl_command_queue queue, cl_bool blocking, void* to, const void* from, size_t bytes,
                cl_uint wait_count, const cl_event* waits, cl_event* event) {
  const HostUse target{Range::of(to, bytes), Access::write};
  const HostUse source{Range::of(from, bytes), Access::read};
  return enqueue_using(
      queue, {target, source}, blocking ? Duration::blocking : Duration::lengthy, event, [&](cl_event* out) {
        return pass_command<&Api::clEnqueueSVMMemcpy>(queue, blocking, to, from, bytes, wait_count, waits, out);
      });
}

cl_int fill_svm(cl_command_queue queue, void* to, const void* pattern, size_t pattern_bytes, size_t bytes,
                cl_uint wait_count, const cl_event* waits, cl_event* event) {
  return enqueue_using(queue, {{Range::of(to, bytes), Access::write}}, Duration::lengthy, event,
                       [&](cl_event* out) {
                         return pass_command<&Api::clEnqueueSVMMemFill>(queue, to, pattern, pattern_bytes,
                                                                        bytes, wait_count, waits, out);
                       });
}

void step_down_for_system_svm() { step_down("kernels are given pointers to ordinary memory"); }

// From there a kernel may follow pointers anywhere.
cl_int set_svm_argument(cl_kernel kernel, cl_uint index, const void* pointer) {
  const cl_int error = call_driver(api(kernel).clSetKernelArgSVMPointer, kernel, index, pointer);
  if (front_end && error == CL_SUCCESS && pointer && is_trackable(Range::of(pointer, 1)))
    step_down_for_system_svm();
  return error;
}

cl_int set_execution_info(cl_kernel kernel, cl_kernel_exec_info name, size_t size, const void* value) {
  const cl_int error = pass<&Api::clSetKernelExecInfo>(kernel, name, size, value);
  if (front_end && error == CL_SUCCESS && name == CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM &&
      *static_cast<const cl_bool*>(value))
    step_down_for_system_svm();
  return error;
}

void* allocate_svm(cl_context context, cl_svm_mem_flags flags, size_t bytes, cl_uint alignment) {
  void* memory = pass<&Api::clSVMAlloc>(context, flags, bytes, alignment);
  if (memory) note_drivers_memory(Range::of(memory, bytes));
  return memory;
}

void note_mapped(cl_mem memory, cl_map_flags flags, Range bytes) {
  if (!host_ptr::contains(memory)) note_drivers_memory(bytes);
  if (flags != CL_MAP_READ) versions::note_write(memory);
}

void* map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags, size_t offset,
                 size_t bytes, cl_uint wait_count, const cl_event* waits, cl_event* event, cl_int* error) {
  SmallArguments::settle_all(wait_count, waits, event, error);
  host_ptr::before_map_or_unmap(buffer);
  const InQueue enqueuing(queue);
  void* view = call_creating(error, api(queue).clEnqueueMapBuffer, queue, buffer, blocking, flags, offset,
                             bytes, wait_count, waits, event);
  if (view) note_mapped(buffer, flags, Range::of(view, bytes));
  if (view && blocking && flags & CL_MAP_WRITE)
    host_ptr::after_blocking_write_map(buffer, Range::of(view, bytes));
  return view;
}

void* map_image(cl_command_queue queue, cl_mem image, cl_bool blocking, cl_map_flags flags,
                const size_t* origin, const size_t* region, size_t* row_pitch, size_t* slice_pitch,
                cl_uint wait_count, const cl_event* waits, cl_event* event, cl_int* error) {
  SmallArguments::settle_all(origin, region, row_pitch, slice_pitch, wait_count, waits, event, error);
  const InQueue enqueuing(queue);
  void* view = call_creating(error, api(queue).clEnqueueMapImage, queue, image, blocking, flags, origin, region,
                             row_pitch, slice_pitch, wait_count, waits, event);
  if (view)
    note_mapped(image, flags,
                opencl::layout_of(image, view, region, *row_pitch, slice_pitch ? *slice_pitch : 0).span());
  return view;
}

cl_int unmap(cl_command_queue queue, cl_mem memory, void* view, cl_uint wait_count, const cl_event* waits,
             cl_event* event) {
  host_ptr::before_map_or_unmap(memory);
  const InQueue until_noted(queue);
  const cl_int error =
      pass_command<&Api::clEnqueueUnmapMemObject>(queue, memory, view, wait_count, waits, event);
  if (error == CL_SUCCESS) versions::note_write(memory);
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
  table.clEnqueueSVMMap = pass_command<&Api::clEnqueueSVMMap>;
  table.clEnqueueSVMUnmap = pass_command<&Api::clEnqueueSVMUnmap>;
  table.clEnqueueSVMMigrateMem = pass_command<&Api::clEnqueueSVMMigrateMem>;
  table.clSetKernelArgSVMPointer = set_svm_argument;
  table.clSetKernelExecInfo = set_execution_info;
}

}  // namespace gpuvm::hooks
