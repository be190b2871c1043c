// What most CUDA cases start from: a context, a buffer and a heap array of the same size. It calls only the
// driver, the mock or NVIDIA's, and any error ends the process.
#pragma once

#include <atomic>

#include "rig/cuda_calls.h"
#include "rig/cuda_types.h"
#include "support/harness/scene.h"

namespace support::cuda {

using Flag = std::atomic<Word>;

// The handles that stand for default streams.
inline void* const legacy_stream = reinterpret_cast<void*>(legacy_handle);
inline void* const per_thread_stream = reinterpret_cast<void*>(per_thread_handle);

// A bundle of handles: nothing is released unless the caller does it.
struct Gpu {
  // Both make the context current. The case is skipped if there is no such device.
  explicit Gpu(int device = 0, size_t size = array_bytes);
  static Gpu in_own_context(int device = 0, size_t size = array_bytes);

  // Each has a buffer and an array of its own.
  Gpu in_stream(void* handle) const;
  Gpu in_new_stream(unsigned flags = non_blocking) const;
  Gpu another() const { return in_stream(stream); }

  void make_current() const;
  Address buffer() const;

  // Kernels in the stream, over `bytes`. None is waited for.
  void launch(const char* kernel, std::initializer_list<Address> buffers, Word value) const;
  void fill(Address buffer, Word seed) const;
  void stir(Address buffer) const;
  const Flag& dawdle(Word microseconds = 30'000) const;  // and then raises the flag
  Flag& gate() const;                                    // spins until the host raises the flag
  void fail() const;
  void finish() const;

  // By the synchronous functions if the stream is null.
  void upload(Address to, ConstWords from) const;
  void download(Words to, Address from) const;

  // Looks through pinned memory, so it does not depend on downloads being right.
  ConstWords contents(Address buffer) const;
  bool holds(Address buffer, Word seed, unsigned stirs = 0) const;

  // Each leaves the pattern in `data` and in the words. Under the lazy policy the last two insist on the state.
  Words receive(Word seed) const;
  Words defer(Word seed) const;  // the words are on the device only
  Words share(Word seed) const;  // the words are on both sides

  // Uploads the words to `data`, which first gets other bytes, and looks at what arrived.
  bool uploads_as(Word seed, unsigned stirs = 0) const;

  // The host writes every word and reads the result.
  void round_trips(unsigned count) const;

  size_t bytes;
  void *context = nullptr, *stream = nullptr;
  Address data = 0;
  Words words;

 private:
  Gpu(void* current_context, size_t size);
  void allocate();

  void* module_ = nullptr;
  Words mirror_;
  Flag* flags_ = nullptr;
};

// Starts the driver, and returns the number of devices.
int start_driver();

void* driver_handle();
bool on_mock();
bool can_pin();
void need_pins();

// One of the mock's own functions.
template <class Result, class... Arguments>
Result ask_mock(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(driver_handle(), name))(arguments...);
}

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }
Words pinned_words(size_t bytes);

inline Side3D on_host(const void* first, size_t pitch, size_t rows = 0) {
  return {.type = host_memory, .host = first, .pitch = pitch, .height = rows};
}
inline Side3D on_device(Address first, size_t pitch, size_t rows = 0) {
  return {.type = device_memory, .device = first, .pitch = pitch, .height = rows};
}
Copy2D flattened(const Copy3D& copy);

// The work must not throw.
template <class Work>
void launch_on_host(void* stream, const Work& work) {
  const HostFunction call = [](void* data) { (*static_cast<const Work*>(data))(); };
  CUDA("cuLaunchHostFunc", stream, call, &work);
}
template <class Work>
void launch_on_host(void* stream, const Work&& work) = delete;

}  // namespace support::cuda

#define REQUIRE_IF_GPUVM(left, relation, right)                       \
  do {                                                                \
    if (support::is_preloaded()) REQUIRE_THAT(left, relation, right); \
  } while (false)
