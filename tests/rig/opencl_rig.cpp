#include "rig/rig.h"
#include "support/device.h"
#include "support/program.h"

namespace support {
namespace {

constexpr const char* source = R"(
uint stirred(uint value, uint times) {
  for (; times; --times) value = value * 5 + 7;
  return value;
}
kernel void stir(global uint* out, global const uint* in, uint times) {
  out[get_global_id(0)] = stirred(in[get_global_id(0)], times);
}
#define TERM(name) global const uint* name
kernel void gather(global uint* out, TERM(a), TERM(b), TERM(c), TERM(d), TERM(e), TERM(f), TERM(g), TERM(h),
                   uint times) {
  const size_t i = get_global_id(0);
  out[i] = stirred(out[i] + a[i] + b[i] + c[i] + d[i] + e[i] + f[i] + g[i] + h[i], times);
})";

cl_command_queue native(Queue queue) { return static_cast<cl_command_queue>(queue.handle); }

class OpenclRig final : public Rig {
 public:
  explicit OpenclRig(OpenclLayout layout) : out_of_order_(layout == OpenclLayout::out_of_order) {
    api = GPUVM_OPENCL;
    contexts_.push_back(open_context());
    contexts_.push_back(layout == OpenclLayout::two_contexts ? open_context() : contexts_[0]);
    for (const Context& context : contexts_)
      main_queues.push_back(create(clCreateCommandQueue, context.id, id_, 0));
  }

  std::string description() override {
    return std::string("OpenCL on ") + info<std::array<char, 256>>(clGetDeviceInfo, id_, CL_DEVICE_NAME).data();
  }

  Queue new_queue(unsigned device) override {
    const cl_command_queue_properties properties = out_of_order_ ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0;
    return {create(clCreateCommandQueue, contexts_[device].id, id_, properties), device};
  }

  void* new_buffer(size_t bytes, unsigned device) override {
    return create(clCreateBuffer, contexts_[device].id, CL_MEM_READ_WRITE, bytes, nullptr);
  }

  Gate gate(Queue queue) override {
    cl_event event = create(clCreateUserEvent, contexts_[queue.device].id);
    REQUIRE_CL(clEnqueueBarrierWithWaitList(native(queue), 1, &event, nullptr));
    return [event] { REQUIRE_CL(clSetUserEventStatus(event, CL_COMPLETE)); };
  }

  void finish(Queue queue) override { REQUIRE_CL(clFinish(native(queue))); }

  void upload(Queue queue, void* to, ConstWords from) override {
    REQUIRE_CL(clEnqueueWriteBuffer(native(queue), static_cast<cl_mem>(to), CL_TRUE, 0, from.size_bytes(),
                                    from.data(), 0, nullptr, nullptr));
    finish(queue);
  }

  void download(Queue queue, Words to, void* from) override {
    finish(queue);
    REQUIRE_CL(clEnqueueReadBuffer(native(queue), static_cast<cl_mem>(from), CL_TRUE, 0, to.size_bytes(),
                                   to.data(), 0, nullptr, nullptr));
  }

  std::shared_ptr<void> record(Queue queue) override {
    cl_event event = nullptr;
    REQUIRE_CL(clEnqueueMarkerWithWaitList(native(queue), 0, nullptr, &event));
    REQUIRE_CL(clFlush(native(queue)));
    return {event, clReleaseEvent};
  }

  void wait_for(Queue queue, const std::shared_ptr<void>& event) override {
    auto* const awaited = static_cast<cl_event>(event.get());
    REQUIRE_CL(clEnqueueBarrierWithWaitList(native(queue), 1, &awaited, nullptr));
  }

 private:
  struct Context {
    cl_context id;
    cl_program program;
  };

  Context open_context() {
    cl_context context = create(clCreateContext, nullptr, 1, &id_, nullptr, nullptr);
    return {context, build_program(context, source)};
  }

  // A kernel object for each launch, since its arguments are not thread-safe.
  void launch(Queue queue, const char* name, size_t words, std::vector<void*> buffers,
              unsigned times) override {
    cl_kernel kernel = create(clCreateKernel, contexts_[queue.device].program, name);
    cl_uint index = 0;
    for (void*& buffer : buffers) REQUIRE_CL(clSetKernelArg(kernel, index++, sizeof buffer, &buffer));
    REQUIRE_CL(clSetKernelArg(kernel, index, sizeof times, &times));
    REQUIRE_CL(
        clEnqueueNDRangeKernel(native(queue), kernel, 1, nullptr, &words, &group_size, 0, nullptr, nullptr));
    REQUIRE_CL(clFlush(native(queue)));
    REQUIRE_CL(clReleaseKernel(kernel));
  }

  cl_device_id id_ = platform_devices().front();
  bool out_of_order_;
  std::vector<Context> contexts_;
};

}  // namespace

std::unique_ptr<Rig> opencl_rig(OpenclLayout layout) { return std::make_unique<OpenclRig>(layout); }

}  // namespace support
