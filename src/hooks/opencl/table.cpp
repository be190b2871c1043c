// Every entry point of OpenCL 3.0, by what it can do to tracked memory. Those not named here are in the other
// files, except Direct3D's, which Linux lacks, and clGetPlatformIDs and clUnloadCompiler, which reach no
// driver.
#include "hooks/opencl/table.h"

#include <tuple>

#include "hooks/opencl/call.h"
#include "hooks/opencl/reach.h"
#include "hooks/opencl/versions.h"
#include "memory/lifecycle.h"
#include "memory/running_kernels.h"
#include "os/slots.h"

namespace gpuvm::hooks {
namespace {

// They use the program's memory only through small arguments, and only until they return.
template <auto... entries>
void cover_plain(Api& table) {
  ((table.*entries = pass<entries>), ...);
}

template <auto... entries>
void cover_commands(Api& table) {
  ((table.*entries = pass_command<entries>), ...);
}

// Commands that change the memory object which is their argument number `target`, counting the queue as 0.
template <auto entry, size_t target, class... Rest>
cl_int pass_writing(cl_command_queue queue, Rest... rest) {
  const InQueue until_noted(queue);
  const cl_int error = pass_command<entry>(queue, rest...);
  if (error == CL_SUCCESS) versions::note_write(std::get<target - 1>(std::tuple(rest...)));
  return error;
}

template <size_t target, auto... entries>
void cover_writing(Api& table) {
  ((table.*entries = pass_writing<entries, target>), ...);
}

// Commands that may change many.
template <auto entry, void (*note)(cl_command_queue), class... Rest>
cl_int pass_noting(cl_command_queue queue, Rest... rest) {
  const InQueue until_noted(queue);
  const cl_int error = pass_command<entry>(queue, rest...);
  if (error != CL_INVALID_COMMAND_QUEUE) note(queue);
  return error;
}

void note_anything(cl_command_queue) { versions::note_anything(); }

void note_launch(cl_command_queue queue) {
  if (front_end && engine::has_discrete_device() && runtime_has_started())
    note_running_kernel(queue, marker_in);
  count(Counter::kernels);
  SiteScope::note_kernel_in(queue);
  versions::note_kernel();
  reach::note_launch();
}

template <void (*note)(cl_command_queue), auto... entries>
void cover_noting(Api& table) {
  ((table.*entries = pass_noting<entries, note>), ...);
}

// A platform may be null, so these cannot tell their driver by their first argument.
template <auto entry, class = decltype(entry)>
struct OfDriver;

template <auto entry, class Result, class... Arguments>
struct OfDriver<entry, Result (*Api::*)(Arguments...)> {
  template <size_t index>
  struct Thunk {
    static Result call(Arguments... arguments) {
      SmallArguments::settle_all(arguments...);
      const Result result = call_driver(opencl::driver_at(index).original.*entry, arguments...);
      if constexpr (std::is_same_v<Result, void*>)
        if (front_end)
          return front_end->wrap_extension(std::get<const char*>(std::tuple(arguments...)), result);
      return result;
    }
  };
};

template <auto... entries>
void cover_of_driver(Api& table, size_t index) {
  ((table.*entries = os::thunk_for<OfDriver<entries>::template Thunk, opencl::Driver::max_count>(index)), ...);
}

// The texts and binaries of a program are lists of arrays.
template <class Text>
void settle_texts(cl_uint count, Text** texts, const size_t* lengths) {
  for (cl_uint index = 0; texts && any_arrays() && index < count; ++index) {
    if (lengths && lengths[index])
      settle(Range::of(texts[index], lengths[index]), access_through(texts[index]));
    else
      SmallArguments::settle_all(reinterpret_cast<const char*>(texts[index]));
  }
}

cl_program create_from_source(cl_context context, cl_uint count, const char** texts, const size_t* lengths,
                              cl_int* error) {
  settle_texts(count, texts, lengths);
  return pass<&Api::clCreateProgramWithSource>(context, count, texts, lengths, error);
}

cl_program create_from_binaries(cl_context context, cl_uint count, const cl_device_id* devices,
                                const size_t* lengths, const unsigned char** binaries, cl_int* statuses,
                                cl_int* error) {
  if (lengths) settle_texts(count, binaries, lengths);
  SmallArguments::settle_all(count, statuses);
  return pass<&Api::clCreateProgramWithBinary>(context, count, devices, lengths, binaries, statuses, error);
}

cl_program create_from_il(cl_context context, const void* code, size_t bytes, cl_int* error) {
  SmallArguments::settle_all(bytes, code);
  return pass<&Api::clCreateProgramWithIL>(context, code, bytes, error);
}

cl_int get_program_info(cl_program program, cl_program_info name, size_t size, void* value, size_t* size_out) {
  if (name == CL_PROGRAM_BINARIES && value && any_arrays()) {
    os::Vector<size_t> lengths;
    lengths.resize(info<cl_uint, &Api::clGetProgramInfo>(program, CL_PROGRAM_NUM_DEVICES));
    const size_t bytes = lengths.size() * sizeof(size_t);
    if (size >= bytes &&
        pass<&Api::clGetProgramInfo>(program, cl_uint{CL_PROGRAM_BINARY_SIZES}, bytes,
                                     static_cast<void*>(lengths.data()), nullptr) == CL_SUCCESS)
      for (size_t index = 0; index < lengths.size(); ++index)
        SmallArguments::settle_all(lengths[index], static_cast<void**>(value)[index]);
  }
  return pass<&Api::clGetProgramInfo>(program, name, size, value, size_out);
}

void cover_entry_points(Api& table, size_t driver_index) {
  cover_of_driver<&Api::clGetPlatformInfo, &Api::clGetDeviceIDs, &Api::clGetExtensionFunctionAddress,
                  &Api::clGetExtensionFunctionAddressForPlatform>(table, driver_index);

  // Queries. Retaining and releasing these objects takes no memory at all.
  cover_plain<&Api::clGetDeviceInfo, &Api::clGetContextInfo, &Api::clGetCommandQueueInfo, &Api::clGetImageInfo,
              &Api::clGetPipeInfo, &Api::clGetSupportedImageFormats, &Api::clGetSamplerInfo,
              &Api::clGetProgramBuildInfo, &Api::clGetKernelInfo, &Api::clGetKernelArgInfo,
              &Api::clGetKernelWorkGroupInfo, &Api::clGetKernelSubGroupInfo, &Api::clGetGLObjectInfo,
              &Api::clGetGLTextureInfo, &Api::clGetDeviceAndHostTimer, &Api::clGetHostTimer>(table);
  cover_plain<&Api::clCreateSubDevices, &Api::clCreateSampler, &Api::clCreateSamplerWithProperties,
              &Api::clCreateProgramWithBuiltInKernels, &Api::clSetProgramSpecializationConstant,
              &Api::clCreateKernel, &Api::clCreateKernelsInProgram, &Api::clCloneKernel,
              &Api::clCreateEventFromGLsyncKHR, &Api::clCreateEventFromEGLSyncKHR, &Api::clFlush>(table);
  table.clCreateProgramWithSource = create_from_source;
  table.clCreateProgramWithBinary = create_from_binaries;
  table.clCreateProgramWithIL = create_from_il;
  table.clGetProgramInfo = get_program_info;

  cover_commands<&Api::clEnqueueMarker, &Api::clEnqueueMarkerWithWaitList, &Api::clEnqueueBarrier,
                 &Api::clEnqueueBarrierWithWaitList, &Api::clEnqueueWaitForEvents>(table);
  cover_writing<1, &Api::clEnqueueFillBuffer, &Api::clEnqueueFillImage>(table);
  cover_writing<2, &Api::clEnqueueCopyBuffer, &Api::clEnqueueCopyBufferRect, &Api::clEnqueueCopyImage,
                &Api::clEnqueueCopyImageToBuffer, &Api::clEnqueueCopyBufferToImage>(table);
  cover_noting<note_launch, &Api::clEnqueueNDRangeKernel, &Api::clEnqueueTask>(table);
  cover_noting<note_anything, &Api::clEnqueueMigrateMemObjects, &Api::clEnqueueAcquireGLObjects,
               &Api::clEnqueueReleaseGLObjects, &Api::clEnqueueAcquireEGLObjectsKHR,
               &Api::clEnqueueReleaseEGLObjectsKHR>(table);

  cover_queues(table, driver_index);
  reach::cover_kernel_arguments(table);
  cover_events(table);
  cover_callbacks(table);
  cover_event_callbacks(table);
  cover_memory_objects(table);
  cover_transfers(table);
  cover_host_commands(table);
}

}  // namespace

bool install(cl_platform_id platform) {
  if (opencl::find_driver(platform)) return true;
  const opencl::Driver* driver = opencl::adopt_driver(platform);
  if (!driver) return false;
  Api table = driver->original;
  cover_entry_points(table, driver->index);
  return driver->patch(table);
}

}  // namespace gpuvm::hooks
