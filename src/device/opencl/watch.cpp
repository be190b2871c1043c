#include "device/opencl/watch.h"

#include <tuple>

#include "device/opencl/layout.h"
#include "device/opencl/shield.h"
#include "memory/lifecycle.h"
#include "memory/loans.h"
#include "memory/registry.h"
#include "memory/settle.h"

namespace gpuvm::opencl {
namespace {

struct Watched {
  Timeline& timeline;
  const Watched* next;
};

constinit std::atomic<const Watched*> watched = nullptr;
constinit std::array<Api*, Driver::max_count> tables_below{};  // the driver's own entries, or the preload's

struct HostUse {
  Range bytes;
  Access access = Access::read;
  bool outlasts_call = false;
};

// Other arrays are the preload library's business.
bool hold_linked_arrays(HostAccess& hold, HostUse use) {
  const bool linked = !use.bytes.empty() && any_linked_array(use.bytes);
  if (linked) hold.add(use.bytes, use.access);
  return linked;
}

// The host memory that a command names.
template <auto entry, class... Arguments>
HostUse host_use(Arguments... arguments) {
  const std::tuple all(arguments...);
  using std::get;
  constexpr auto is = [](auto other) {
    if constexpr (std::is_same_v<decltype(other), decltype(entry)>) return other == entry;
    return false;
  };
  if constexpr (is(&Api::clEnqueueReadBuffer) || is(&Api::clEnqueueWriteBuffer))
    return {HostLayout::of_bytes(get<5>(all), get<4>(all)).span(), access_through(get<5>(all)), !get<2>(all)};
  if constexpr (is(&Api::clEnqueueReadBufferRect) || is(&Api::clEnqueueWriteBufferRect))
    return {HostLayout::of_rect(get<10>(all), get<4>(all), get<5>(all), get<8>(all), get<9>(all)).span(),
            access_through(get<10>(all)), !get<2>(all)};
  if constexpr (is(&Api::clEnqueueReadImage) || is(&Api::clEnqueueWriteImage))
    return {HostLayout::of_image(get<7>(all), get<1>(all), get<4>(all), get<5>(all), get<6>(all)).span(),
            access_through(get<7>(all)), !get<2>(all)};
  return {};
}

template <auto entry, class Result, class... Rest>
Result before_command(cl_command_queue queue, Rest... rest) {
  const auto below = tables_below[find_driver(queue)->index]->*entry;
  if (in_forked_child()) return below(queue, rest...);
  seal_timelines_of(queue);
  HostAccess hold;
  const HostUse use = host_use<entry>(queue, rest...);
  const bool linked = hold_linked_arrays(hold, use);
  const Result result = below(queue, rest...);
  if (linked && use.outlasts_call && !result) lend(use.bytes, use.access, enqueue_marker(queue));
  return result;
}

cl_mem before_create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host, cl_int* error) {
  HostAccess hold;
  if (host)
    hold_linked_arrays(hold,
                       {Range::of(host, bytes), flags & CL_MEM_COPY_HOST_PTR ? Access::read : Access::write});
  return tables_below[find_driver(context)->index]->clCreateBuffer(context, flags, bytes, host, error);
}

template <auto... entries>
void cover(Api& table) {
  ((table.*entries = before_command<entries>), ...);
}

}  // namespace

void seal_timelines_of(cl_command_queue queue) {
  for (const Watched* one = watched; one; one = one->next)
    if (one->timeline.queue() == queue) one->timeline.seal();
}

void watch(Timeline& timeline, cl_platform_id platform) {
  watched = os::create<Watched>(Watched{timeline, watched});
  const Driver* driver = adopt_driver(platform);
  if (!driver || tables_below[driver->index]) return;
  Api table = driver->current();
  tables_below[driver->index] = os::create<Api>(table);
  cover<&Api::clEnqueueReadBuffer, &Api::clEnqueueWriteBuffer, &Api::clEnqueueCopyBuffer,
        &Api::clEnqueueReadBufferRect, &Api::clEnqueueWriteBufferRect, &Api::clEnqueueCopyBufferRect,
        &Api::clEnqueueReadImage, &Api::clEnqueueWriteImage, &Api::clEnqueueCopyImage,
        &Api::clEnqueueCopyImageToBuffer, &Api::clEnqueueCopyBufferToImage, &Api::clEnqueueFillBuffer,
        &Api::clEnqueueFillImage, &Api::clEnqueueMapBuffer, &Api::clEnqueueMapImage,
        &Api::clEnqueueUnmapMemObject, &Api::clEnqueueMigrateMemObjects, &Api::clEnqueueNDRangeKernel,
        &Api::clEnqueueTask, &Api::clEnqueueNativeKernel, &Api::clEnqueueWaitForEvents,
        &Api::clEnqueueMarkerWithWaitList, &Api::clEnqueueBarrierWithWaitList, &Api::clEnqueueAcquireGLObjects,
        &Api::clEnqueueReleaseGLObjects, &Api::clEnqueueSVMFree, &Api::clEnqueueSVMMemcpy,
        &Api::clEnqueueSVMMemFill, &Api::clEnqueueSVMMap, &Api::clEnqueueSVMUnmap,
        &Api::clEnqueueSVMMigrateMem>(table);
  table.clCreateBuffer = before_create_buffer;
  shield(table, driver->index);
  std::ignore = driver->patch(table);
}

}  // namespace gpuvm::opencl
