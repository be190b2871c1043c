#include "cuda/program/gpu.h"

#include <cstdlib>
#include <mutex>

#include "rig/cuda_kernels.h"

namespace support::cuda {
namespace {

constexpr size_t flag_count = 1024;
constexpr unsigned group_size = 256, portable = 1;

std::atomic<size_t> flags_used = 0;

void need_device(int device) {
  if (device >= start_driver()) skip("there are too few CUDA devices");
}

void* enter_primary_context(int device) {
  need_device(device);
  void* context = nullptr;
  CUDA("cuDevicePrimaryCtxRetain", &context, device);
  CUDA("cuCtxSetCurrent", context);
  return context;
}

// `auto` passes the first few transfers of a process through, and most cases make no more than those.
void warm_up_policy() {
  static Word zeros[words_in(512 * KiB)];
  Address buffer = 0;
  CUDA("cuMemAlloc_v2", &buffer, sizeof zeros);
  for (unsigned transfer = 0; transfer < 6; ++transfer) CUDA("cuMemcpyHtoD_v2", buffer, zeros, sizeof zeros);
  CUDA("cuMemFree_v2", buffer);
}

}  // namespace

void* driver_handle() { return dlopen("libcuda.so.1", RTLD_NOW); }

int start_driver() {
  // Loading a kernel waits for the device, and streams that share a connection wait for each other.
  setenv("CUDA_MODULE_LOADING", "EAGER", 0);
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  int count = 0;
  if (!driver_handle() || try_cuda("cuInit", 0U) || try_cuda("cuDeviceGetCount", &count) || count == 0)
    skip("there is no CUDA device");
  return count;
}

bool on_mock() { return dlsym(driver_handle(), "mock_cuda_free_memory"); }
bool can_pin() { return !on_mock() || ask_mock<bool>("mock_cuda_can_pin"); }

void need_pins() {
  if (!can_pin()) skip("the mock cannot pin memory here");
}

Words pinned_words(size_t bytes) {
  Word* first = nullptr;
  CUDA("cuMemHostAlloc", &first, bytes, portable);
  return {first, words_in(bytes)};
}

Copy2D flattened(const Copy3D& copy) {
  const auto flatten = [](const Side3D& side) {
    return Side2D{side.x, side.y, side.type, side.host, side.device, side.array, side.pitch};
  };
  return {flatten(copy.from), flatten(copy.to), copy.width, copy.height};
}

Gpu::Gpu(int device, size_t size) : Gpu(enter_primary_context(device), size) {}

Gpu::Gpu(void* current_context, size_t size) : bytes(size), context(current_context) {
  static std::once_flag warmed;
  if (is_preloaded() && !under_lazy_policy()) std::call_once(warmed, warm_up_policy);
  CUDA("cuModuleLoadData", &module_, cuda_kernels);
  flags_ = reinterpret_cast<Flag*>(pinned_words(flag_count * sizeof(Flag)).data());
  allocate();
}

Gpu Gpu::in_own_context(int device, size_t size) {
  need_device(device);
  void* context = nullptr;
  CUDA("cuCtxCreate_v2", &context, 0U, device);
  return {context, size};
}

void Gpu::allocate() {
  data = buffer();
  words = heap_words(bytes);
  mirror_ = pinned_words(bytes);
}

Gpu Gpu::in_stream(void* handle) const {
  Gpu other = *this;
  other.stream = handle;
  other.allocate();
  return other;
}

Gpu Gpu::in_new_stream(unsigned flags) const {
  void* handle = nullptr;
  CUDA("cuStreamCreate", &handle, flags);
  return in_stream(handle);
}

void Gpu::make_current() const { CUDA("cuCtxSetCurrent", context); }

Address Gpu::buffer() const {
  Address address = 0;
  CUDA("cuMemAlloc_v2", &address, bytes);
  return address;
}

void Gpu::launch(const char* kernel, std::initializer_list<Address> buffers, Word value) const {
  // A kernel with one buffer works on a flag.
  const auto items = static_cast<unsigned>(buffers.size() == 1 ? 1 : words_in(bytes));
  std::vector<const void*> arguments;
  for (const Address& buffer : buffers) arguments.push_back(&buffer);
  arguments.insert(arguments.end(), {&items, &value});
  void* function = nullptr;
  CUDA("cuModuleGetFunction", &function, module_, kernel);
  CUDA("cuLaunchKernel", function, (items + group_size - 1) / group_size, 1U, 1U, std::min(items, group_size),
       1U, 1U, 0U, stream, arguments.data(), nullptr);
}

void Gpu::fill(Address buffer, Word seed) const { launch("fill", {buffer, 0}, seed); }
void Gpu::stir(Address buffer) const { launch("stir", {buffer, buffer}, 1); }
void Gpu::fail() const { launch("fail", {0}, 0); }
void Gpu::finish() const { CUDA("cuStreamSynchronize", stream); }

const Flag& Gpu::dawdle(Word microseconds) const {
  Flag& flag = flags_[flags_used++ % flag_count];
  flag = 0;
  launch("dawdle", {address_of(&flag)}, microseconds);
  return flag;
}

Flag& Gpu::gate() const {
  Flag& flag = flags_[flags_used++ % flag_count];
  flag = 0;
  launch("spin", {address_of(&flag)}, 0);
  return flag;
}

void Gpu::upload(Address to, ConstWords from) const {
  if (stream)
    CUDA("cuMemcpyHtoDAsync_v2", to, from.data(), from.size_bytes(), stream);
  else
    CUDA("cuMemcpyHtoD_v2", to, from.data(), from.size_bytes());
}

void Gpu::download(Words to, Address from) const {
  if (stream)
    CUDA("cuMemcpyDtoHAsync_v2", to.data(), from, to.size_bytes(), stream);
  else
    CUDA("cuMemcpyDtoH_v2", to.data(), from, to.size_bytes());
}

ConstWords Gpu::contents(Address buffer) const {
  download(mirror_, buffer);
  finish();
  return mirror_;
}

bool Gpu::holds(Address buffer, Word seed, unsigned stirs) const {
  return support::holds(contents(buffer), seed, stirs);
}

Words Gpu::receive(Word seed) const {
  fill(data, seed);
  download(words, data);
  return words;
}

Words Gpu::defer(Word seed) const {
  const Counters before = Counters::now();
  REQUIRE_MOVES_AT_MOST(edge_bytes, receive(seed));
  // Later on, `auto` may have learnt that deferring does not pay here.
  if (under_lazy_policy() || (is_preloaded() && before.deferred == 0))
    REQUIRE_THAT(before.since().deferred, >=, 1);
  return words;
}

Words Gpu::share(Word seed) const {
  upload(data, support::fill(words, seed));
  REQUIRE_MOVES_AT_MOST(edge_bytes, upload(data, words));
  return words;
}

bool Gpu::uploads_as(Word seed, unsigned stirs) const {
  fill(data, ~seed);
  upload(data, words);
  return holds(data, seed, stirs);
}

void Gpu::round_trips(unsigned count) const {
  static std::atomic<Word> seeds = 100;
  for (; count > 0; --count) {
    const Word seed = ++seeds;
    upload(data, support::fill(words, seed));
    stir(data);
    download(words, data);
    REQUIRE(support::holds(words, seed, 1));
  }
}

}  // namespace support::cuda
