#include <atomic>
#include <map>

#include "rig/cuda_calls.h"
#include "rig/rig.h"

namespace support {
namespace {

// clang-format off
#define LAST_PARAMETERS ", .param .u32 count, .param .u32 times)\n"
#define PROLOGUE                                                                    \
  "{ .reg .u32 %item, %group, %size, %value, %term, %times; .reg .u64 %offset, %at;" \
  "  .reg .pred %over;\n"                                                           \
  "  mov.u32 %item, %tid.x; mov.u32 %group, %ctaid.x; mov.u32 %size, %ntid.x;\n"    \
  "  mad.lo.u32 %item, %group, %size, %item; ld.param.u32 %size, [count];\n"        \
  "  setp.ge.u32 %over, %item, %size; @%over ret;\n"                                \
  "  mul.wide.u32 %offset, %item, 4; mov.u32 %value, 0; ld.param.u32 %times, [times];\n"
#define POINT_AT(name) "ld.param.u64 %at, [" #name "]; add.u64 %at, %at, %offset;\n"
#define ADD(name) POINT_AT(name) "ld.u32 %term, [%at]; add.u32 %value, %value, %term;\n"
#define STIR_AND_STORE                                                              \
  "again: setp.eq.u32 %over, %times, 0; @%over bra store;\n"                        \
  "  mad.lo.u32 %value, %value, 5, 7; sub.u32 %times, %times, 1; bra again;\n"      \
  "store:" POINT_AT(out) "st.u32 [%at], %value; ret; }\n"

constexpr const char* kernels =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".visible .entry stir(.param .u64 out, .param .u64 in" LAST_PARAMETERS
    PROLOGUE ADD(in) STIR_AND_STORE
    ".visible .entry add(.param .u64 out, .param .u64 in" LAST_PARAMETERS
    PROLOGUE ADD(out) ADD(in) STIR_AND_STORE
    ".visible .entry fill(.param .u64 out, .param .u64 first" LAST_PARAMETERS
    PROLOGUE "ld.param.u32 %term, [first]; add.u32 %value, %item, %term; shl.b32 %term, %times, 24;\n"
    "  xor.b32 %value, %value, %term; mad.lo.u32 %value, %value, 0x01000193, %times; mov.u32 %times, 0;\n"
    STIR_AND_STORE
    ".visible .entry gather(.param .u64 out, .param .u64 a, .param .u64 b, .param .u64 c, .param .u64 d,\n"
    "  .param .u64 e, .param .u64 f, .param .u64 g, .param .u64 h" LAST_PARAMETERS
    PROLOGUE ADD(out) ADD(a) ADD(b) ADD(c) ADD(d) ADD(e) ADD(f) ADD(g) ADD(h) STIR_AND_STORE
    ".visible .entry spin(.param .u64 flag" LAST_PARAMETERS
    "{ .reg .u64 %at; .reg .u32 %value; .reg .pred %closed; ld.param.u64 %at, [flag];\n"
    "again: ld.volatile.u32 %value, [%at]; setp.eq.u32 %closed, %value, 0; @%closed bra again; ret; }\n";
// clang-format on

class CudaRig final : public Rig {
 public:
  explicit CudaRig(int count) : devices_(count) {
    api = GPUVM_CUDA;
    main_queues.resize(count);
    for (int number = 0; number < count; ++number) {
      CUDA("cuDevicePrimaryCtxRetain", &devices_[number].context, number);
      const Current current(*this, number);
      void* module = nullptr;
      CUDA("cuModuleLoadData", &module, kernels);
      for (const char* name : {"stir", "add", "fill", "gather", "spin"})
        CUDA("cuModuleGetFunction", &devices_[number].functions[name], module, name);
    }
    const Current current(*this, 0);
    constexpr unsigned portable = 1;
    CUDA("cuMemHostAlloc", &flags_, max_gates * sizeof *flags_, portable);
  }

  std::string description() override {
    char name[256] = {};
    CUDA("cuDeviceGetName", name, int{sizeof name - 1}, 0);
    return std::string("CUDA on ") + name;
  }

  Queue new_queue(unsigned device) override {
    constexpr unsigned non_blocking = 1;
    return {create(device, "cuStreamCreate", non_blocking), device};
  }

  void* new_buffer(size_t bytes, unsigned device) override { return create(device, "cuMemAlloc_v2", bytes); }

  // A kernel that spins, so a call that waits for the whole device never returns.
  Gate gate(Queue queue) override {
    REQUIRE(gate_count_ < max_gates);
    std::atomic<Word>* flag = &flags_[gate_count_++];
    *flag = 0;
    launch(queue, "spin", group_size, {flag}, 0);
    return [flag] { *flag = 1; };
  }

  void finish(Queue queue) override {
    const Current current(*this, queue.device);
    CUDA("cuStreamSynchronize", queue.handle);
  }

  void upload(Queue queue, void* to, ConstWords from) override {
    const Current current(*this, queue.device);
    CUDA("cuMemcpyHtoDAsync_v2", to, from.data(), from.size_bytes(), queue.handle);
    finish(queue);
  }

  void download(Queue queue, Words to, void* from) override {
    const Current current(*this, queue.device);
    CUDA("cuMemcpyDtoHAsync_v2", to.data(), from, to.size_bytes(), queue.handle);
    finish(queue);
  }

  std::shared_ptr<void> record(Queue queue) override {
    constexpr unsigned untimed = 2;
    void* event = create(queue.device, "cuEventCreate", untimed);
    const Current current(*this, queue.device);
    CUDA("cuEventRecord", event, queue.handle);
    return {event, [](void* unused) { CUDA("cuEventDestroy_v2", unused); }};
  }

  void wait_for(Queue queue, const std::shared_ptr<void>& event) override {
    const Current current(*this, queue.device);
    CUDA("cuStreamWaitEvent", queue.handle, event.get(), 0U);
  }

 private:
  static constexpr size_t max_gates = 1024;

  struct Device {
    void* context = nullptr;
    std::map<std::string, void*> functions;
  };

  // Between the rig's calls a thread has no context, and gpuvm must leave it so.
  struct Current {
    Current(CudaRig& rig, unsigned device) { CUDA("cuCtxPushCurrent_v2", rig.devices_[device].context); }
    Current(const Current&) = delete;
    ~Current() { CUDA("cuCtxPopCurrent_v2", &popped); }
    void* popped = nullptr;
  };

  template <class Argument>
  void* create(unsigned device, const char* function, Argument argument) {
    const Current current(*this, device);
    void* object = nullptr;
    CUDA(function, &object, argument);
    return object;
  }

  void launch(Queue queue, const char* name, size_t words, std::vector<void*> buffers,
              unsigned times) override {
    void* left_behind = nullptr;
    CUDA("cuCtxGetCurrent", &left_behind);
    REQUIRE(!left_behind);
    std::vector<void*> arguments;
    arguments.reserve(buffers.size() + 2);
    for (void*& buffer : buffers) arguments.push_back(&buffer);
    auto count = static_cast<unsigned>(words);
    arguments.insert(arguments.end(), {&count, &times});
    const Current current(*this, queue.device);
    CUDA("cuLaunchKernel", devices_[queue.device].functions.at(name),
         unsigned((count + group_size - 1) / group_size), 1U, 1U, unsigned{group_size}, 1U, 1U, 0U,
         queue.handle, arguments.data(), nullptr);
  }

  std::vector<Device> devices_;
  std::atomic<Word>* flags_ = nullptr;
  std::atomic<size_t> gate_count_ = 0;
};

}  // namespace

std::unique_ptr<Rig> cuda_rig() {
  // Loading a kernel waits for the device, and streams that share a connection wait for each other.
  setenv("CUDA_MODULE_LOADING", "EAGER", 0);
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  const void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  int count = 0;
  if (!driver || try_cuda("cuInit", 0U) || try_cuda("cuDeviceGetCount", &count) || count == 0) return nullptr;
  return std::make_unique<CudaRig>(std::min(count, 2));
}

void use_mock_cuda() {
  Dl_info gpuvm_library{};
  REQUIRE(dladdr(gpuvm_strerror(0), &gpuvm_library));
  const std::string path = gpuvm_library.dli_fname;
  REQUIRE(dlopen((path.substr(0, path.rfind('/')) + "/mock/libcuda.so.1").c_str(), RTLD_NOW));
}

}  // namespace support
