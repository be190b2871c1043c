#include <atomic>
#include <map>

#include "rig/cuda_calls.h"
#include "rig/cuda_kernels.h"
#include "rig/rig.h"

namespace support {
namespace {

class CudaRig final : public Rig {
 public:
  explicit CudaRig(int count) : devices_(count) {
    api = GPUVM_CUDA;
    main_queues.resize(count);
    for (int number = 0; number < count; ++number) {
      CUDA("cuDevicePrimaryCtxRetain", &devices_[number].context, number);
      const Current current(*this, number);
      void* module = nullptr;
      CUDA("cuModuleLoadData", &module, cuda_kernels);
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
