// A stand-in for libcuda.so.1, so that the CUDA back end's logic runs where there is no GPU. It has two
// devices. Streams are threads, and it refuses what the driver refuses: a call with no current context, an
// event in a stream of another context, a copy outside an allocation, a call that a graph capture forbids.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace mock {

constexpr int success = 0, invalid_value = 1, out_of_memory = 2, invalid_context = 201, invalid_handle = 400,
              not_ready = 600, capture_unsupported = 900, capture_invalidated = 901, implicit_capture = 906;
constexpr int device_count = 2;

using Address = unsigned long long;
struct Context;

// Of a stream or an event. The driver's handles dangle once their context has been reset.
struct Lifetime {
  explicit Lifetime(Context* owner);
  void check() const;  // ends the process if it is over

  Context* const context;
  const unsigned resets;
};

// Runs its commands in order. Never freed, so that a point in it stays valid.
class Stream : public Lifetime {
 public:
  Stream(Context* owner, bool is_blocking) : Lifetime(owner), blocking(is_blocking) {
    std::thread(&Stream::serve, this).detach();
  }

  // Returns the number of commands that are done when this one is.
  uint64_t enqueue(std::function<void()> command);
  uint64_t enqueued();
  bool has_done(uint64_t count);
  void wait_for(uint64_t count);

  const bool blocking;  // ordered with the legacy stream, in both directions

 private:
  [[noreturn]] void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> commands_;
  uint64_t enqueued_ = 0, done_ = 0;
};

struct Context {
  explicit Context(int its_device) : device(its_device) {}
  const int device;
  std::atomic<unsigned> resets = 0;
  std::mutex mutex;
  std::vector<Stream*> blocking_streams;
  Stream legacy{this, false};
};

// Null if the thread has none.
Context* current();

// Null stands for the current context's legacy stream. Returns an error code.
int enqueue(Stream* stream, std::function<void()> command);

// Each returns an error code, and invalidates the captures that forbid the call.
int try_unsafe_call();
int try_using(Stream* stream);
int try_synchronizing(Stream* stream);

// The status of cuStreamIsCapturing, or minus its error.
int capture_status(Stream* stream);

void free_all(int device);

// The host's view of device memory. Ends the process if the bytes are not inside one allocation.
char* resolve(Address address, size_t bytes);

}  // namespace mock
