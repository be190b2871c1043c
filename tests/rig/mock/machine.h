// A stand-in for libcuda.so.1, so that CUDA programs run where there is no GPU. It has two devices. Streams are
// threads, and it refuses what the driver refuses: a call with no current context, an event in a stream of
// another context, a copy outside an allocation, a call that a graph capture forbids. Where the driver would
// crash or hang, it ends the process.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "rig/cuda_types.h"

namespace mock {

using namespace support::cuda;

constexpr int device_count = 2;

using Command = std::function<void()>;
struct Context;

[[noreturn]] void die(const char* reason);

template <class Value>
int answer(Value* place, std::type_identity_t<Value> value) {
  if (!place) return invalid_value;
  *place = value;
  return success;
}

// Of a stream or an event. The driver's handles dangle once their context has been reset.
struct Lifetime {
  explicit Lifetime(Context* owner);
  bool is_over() const;
  void check() const;  // ends the process if it is

  Context* const context;
  const unsigned resets;
  std::atomic<bool> destroyed = false;
};

// Runs its commands in order. Never freed, so that a point in it stays valid.
class Stream : public Lifetime {
 public:
  Stream(Context* owner, bool is_blocking);

  // Returns the number of commands that are done when this one is.
  uint64_t enqueue(Command command);
  uint64_t enqueued();
  bool has_done(uint64_t count);
  void wait_for(uint64_t count);
  void destroy();  // its commands still run

  const bool blocking;  // ordered with the legacy stream, in both directions

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Command> commands_;
  uint64_t enqueued_ = 0, done_ = 0;
};

// Never freed either.
struct Context {
  explicit Context(int its_device) : device(its_device) {}
  std::vector<Stream*> all_streams();
  void wait_until_idle();

  const int device;
  std::atomic<unsigned> resets = 0;
  std::atomic<Stream*> legacy = nullptr;  // null while the context is not active
  std::mutex streams_mutex;
  std::vector<Stream*> streams;
  // Held to enqueue a command, and throughout a copy of ordinary memory or a call that frees memory.
  std::recursive_mutex calls_mutex;
  std::mutex host_functions_mutex;  // the driver has one thread for them
};

using ContextLock = std::lock_guard<std::recursive_mutex>;

// While the driver reads or writes the caller's memory with that lock. A fault there cannot be served: other
// threads wait for the lock, and a call from this one ends the process.
struct TouchingMemory {
  TouchingMemory() { now = true; }
  TouchingMemory(const TouchingMemory&) = delete;
  ~TouchingMemory() { now = false; }

  static inline thread_local bool now = false;
};

// Null if the thread has none.
Context* current();

// Each returns the error with which a call ends at once.
int try_driver();   // before cuInit, in a forked child, in a host function
int try_context();  // also with no active context, and after a kernel has failed

// A failed kernel ends every context of the process, for good.
inline std::atomic<int> sticky_error = success;
inline thread_local bool in_host_function = false;
inline thread_local bool in_per_thread_form = false;  // of a function, where null is the thread's own stream

bool kernels_reach_ordinary_memory();

// Replaces a handle that stands for a default stream. Returns an error code, as do the next two.
int try_naming(Stream*& stream);
// The command is dropped if a kernel fails before it.
int enqueue(Stream* stream, Command command);
int drain(Stream* stream);

// Makes the stream wait for those that it is implicitly ordered with.
void follow_others(Stream* stream);

// Each returns an error code, and invalidates the captures that forbid the call.
int try_unsafe_call();
int try_unsafe_call_in_context();
int try_using(Stream* stream);
int try_synchronizing(Stream* stream);
int try_following_all(const Context* context);

// The status of cuStreamIsCapturing, or minus its error.
int capture_status(Stream* stream);

// Its nodes run one after another, in the order in which they were added.
struct Graph {
  std::vector<Command> nodes;
};

// For the rest of the process.
Graph* keep(Graph graph);

// Adds the command to the stream's capture, if there is one.
bool capture(Stream* stream, const Command& command);

Command host_command(HostFunction function, void* data);

// Reads the parameters now. Returns an error code.
int kernel_command(const KernelNode& node, Command& command);

}  // namespace mock

#define TRY(call)                               \
  do {                                          \
    if (const int error = (call)) return error; \
  } while (false)
