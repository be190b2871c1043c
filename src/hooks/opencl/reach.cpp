#include "hooks/opencl/reach.h"

#include "device/opencl/device.h"
#include "guard/readable.h"
#include "hooks/opencl/call.h"
#include "hooks/opencl/host_ptr.h"
#include "memory/provenance.h"
#include "memory/step_down.h"
#include "os/settings.h"

namespace gpuvm::hooks::reach {
namespace {

// Of the devices that the program has had a context on.
constinit std::atomic<bool> any_follows_pointers = false, any_shares_host_memory = false;

struct Mapped {
  unsigned views = 0;
};
constinit HandleMap<Mapped> mapped;

void step_down_for_pointers() {
  if (level < Level::staged)
    step_down(Level::staged, "kernels may be given pointers to ordinary memory", "Give them buffers instead.");
}

// Any pointer may lead to others, however it reaches the kernel.
void note_svm() {
  if (any_follows_pointers) step_down_for_pointers();
  if (any_shares_host_memory) kernels_may_wait_for_host = true;
}

// As opposed to a number, or a handle of the kernel's driver.
bool points_at_array(Address word, cl_kernel kernel) {
  const Range target{word, word + sizeof(void*)};
  if (!could_be_pointer(word)) return false;
  if (is_tracked(target)) return true;
  if (allocation_from(word).empty() || !guard::is_readable(target)) return false;
  return word % alignof(void*) || opencl::table_of(target.data()) != opencl::table_of(kernel);
}

void inspect_argument(cl_kernel kernel, std::span<const char> bytes) {
  for (Address word = 0; bytes.size() >= sizeof word; bytes = bytes.subspan(sizeof word)) {
    memcpy(&word, bytes.data(), sizeof word);
    auto* const memory = reinterpret_cast<cl_mem>(word);
    if (mapped.contains(memory) || (any_shares_host_memory && host_ptr::contains(memory)))
      kernels_may_wait_for_host = true;
    if (any_follows_pointers && points_at_array(word, kernel)) step_down_for_pointers();
  }
}

cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  const cl_int error = pass<&Api::clSetKernelArg>(kernel, index, size, value);
  if (front_end && error == CL_SUCCESS && value && settings.policy != Policy::off)
    inspect_argument(kernel, {static_cast<const char*>(value), size});
  return error;
}

cl_int set_svm_argument(cl_kernel kernel, cl_uint index, const void* pointer) {
  const cl_int error = call_driver(api(kernel).clSetKernelArgSVMPointer, kernel, index, pointer);
  if (!front_end || error != CL_SUCCESS || !pointer) return error;
  note_svm();
  if (points_at_array(address_of(pointer), kernel)) step_down_for_pointers();
  return error;
}

cl_int set_execution_info(cl_kernel kernel, cl_kernel_exec_info name, size_t size, const void* value) {
  const cl_int error = pass<&Api::clSetKernelExecInfo>(kernel, name, size, value);
  if (!front_end || error != CL_SUCCESS) return error;
  if (name != CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM)
    note_svm();
  else if (*static_cast<const cl_bool*>(value))
    step_down_for_pointers();
  return error;
}

}  // namespace

// A processor follows any pointer, whatever its driver claims.
void note_context(cl_context context) {
  count(Counter::contexts);
  os::Vector<cl_device_id> ids;
  ids.resize(info<cl_uint, &Api::clGetContextInfo>(context, CL_CONTEXT_NUM_DEVICES));
  if (ids.empty() || api(context).clGetContextInfo(context, CL_CONTEXT_DEVICES, ids.size() * sizeof ids[0],
                                                   ids.data(), nullptr) != CL_SUCCESS)
    return;
  for (cl_device_id id : ids) {
    if (info<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU ||
        info<cl_device_svm_capabilities>(id, CL_DEVICE_SVM_CAPABILITIES) & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM)
      any_follows_pointers = true;
    if (opencl::shares_host_memory(id)) any_shares_host_memory = true;
  }
}

void note_svm_allocation(cl_svm_mem_flags flags) {
  note_svm();
  if (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER) kernels_may_wait_for_host = true;
}

void note_mapping(cl_mem memory) {
  if (!mapped.contains(memory)) mapped.add(memory, {});
  mapped.update(memory, [](Mapped& record) { return ++record.views; });
}

void note_unmapping(cl_mem memory) {
  mapped.update(memory, [](Mapped& record) { return record.views-- > 1; });
}

void note_launch() {
  if (any_shares_host_memory && !mapped.empty()) kernels_may_wait_for_host = true;
}

void cover_kernel_arguments(Api& table) {
  table.clSetKernelArg = set_argument;
  table.clSetKernelArgSVMPointer = set_svm_argument;
  table.clSetKernelExecInfo = set_execution_info;
}

}  // namespace gpuvm::hooks::reach
