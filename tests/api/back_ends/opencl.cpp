// Where the platform has too few devices, several of gpuvm's are queues on the same one.
#include "api/back_ends/opencl.h"

#include <cstdlib>
#include <mutex>

namespace api_test {
namespace {

cl_mem memory(void* buffer) { return static_cast<cl_mem>(buffer); }

class ClTestDevice final : public TestDevice {
 public:
  explicit ClTestDevice(const Device& opened) : cl(opened) {}

  void* handle() override { return cl.queue; }
  void* buffer(size_t bytes) override { return cl.buffer(bytes); }
  void fill(void* buffer, Extent extent, Word seed) override { launch(cl.fill_kernel, extent, buffer, seed); }
  void stir(void* buffer, Extent extent) override { launch(cl.stir_kernel, extent, buffer); }
  void add(void* buffer, void* term, Extent extent) override { launch(cl.add_kernel, extent, buffer, term); }
  void peek(void* buffer, size_t first, Words into) override {
    cl.download(into, memory(buffer), CL_TRUE, first * sizeof(Word));
  }

  const Device cl;

 private:
  template <class... Arguments>
  void launch(cl_kernel kernel, Extent extent, Arguments... arguments) {
    const std::lock_guard lock(mutex_);
    set_arguments(kernel, arguments...);
    REQUIRE_CL(clEnqueueNDRangeKernel(cl.queue, kernel, 1, &extent.first, &extent.count, nullptr, 0, nullptr,
                                      nullptr));
  }

  std::mutex mutex_;
};

TestDevice* open(unsigned number, bool apart) {
  setenv("POCL_DEVICES", "pthread pthread", 0);
  const auto ids = platform_devices();
  cl_device_id id = ids[number % ids.size()];
  if (apart)
    return new ClTestDevice(Device::open(create(clCreateContext, nullptr, 1, &id, nullptr, nullptr), id));
  if (number == 0)
    return new ClTestDevice(
        Device::open(create(clCreateContext, nullptr, ids.size(), ids.data(), nullptr, nullptr), id));
  Device sibling = opencl(0);
  sibling.id = id;
  return new ClTestDevice(sibling.with_new_queue());
}

}  // namespace

const BackEnd opencl_back_end{GPUVM_OPENCL, open};

const Device& opencl(unsigned number) { return static_cast<ClTestDevice&>(device(number)).cl; }

Gate::Gate(unsigned number) : event_(create(clCreateUserEvent, opencl(number).context)) {
  REQUIRE_CL(clEnqueueBarrierWithWaitList(opencl(number).queue, 1, &event_, nullptr));
}

void Gate::open() const { REQUIRE_CL(clSetUserEventStatus(event_, CL_COMPLETE)); }

}  // namespace api_test
