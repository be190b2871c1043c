// Contexts, streams and events.
#include <chrono>
#include <cstdio>
#include <cstring>
#include <vector>

#include "machine.h"

namespace mock {
namespace {

thread_local std::vector<Context*>* const context_stack = new std::vector<Context*>;  // outlives exit handlers

Context* primary(int device) {
  static Context* const contexts[device_count] = {new Context(0), new Context(1)};
  return contexts[device];
}

Stream* named(Stream* stream) { return stream || !current() ? stream : &current()->legacy; }

// The latest record of an event.
struct Point {
  Stream* stream = nullptr;
  uint64_t count = 0;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

struct Event : Lifetime {
  using Lifetime::Lifetime;

  Point point() {
    check();
    const std::lock_guard lock(mutex);
    return latest;
  }

  std::mutex mutex;
  Point latest;
};

template <class Value>
int answer(Value* place, Value value) {
  *place = value;
  return success;
}

// Makes the stream wait for those that it is implicitly ordered with.
void follow_others(Stream* stream) {
  Context& context = *stream->context;
  const auto follow = [&](Stream* other) {
    if (const uint64_t count = other->enqueued(); !other->has_done(count))
      stream->enqueue([=] { other->wait_for(count); });
  };
  if (stream->blocking) follow(&context.legacy);
  if (stream != &context.legacy) return;
  const std::lock_guard lock(context.mutex);
  for (Stream* other : context.blocking_streams) follow(other);
}

}  // namespace

Lifetime::Lifetime(Context* owner) : context(owner), resets(owner->resets) {}

void Lifetime::check() const {
  if (resets == context->resets) return;
  fputs("mock CUDA: a handle was used after its context was reset\n", stderr);
  abort();
}

uint64_t Stream::enqueue(std::function<void()> command) {
  const std::lock_guard lock(mutex_);
  commands_.push_back(std::move(command));
  changed_.notify_all();
  return ++enqueued_;
}

uint64_t Stream::enqueued() {
  const std::lock_guard lock(mutex_);
  return enqueued_;
}

bool Stream::has_done(uint64_t count) {
  const std::lock_guard lock(mutex_);
  return done_ >= count;
}

void Stream::wait_for(uint64_t count) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return done_ >= count; });
}

void Stream::serve() {
  for (std::unique_lock lock(mutex_);; ++done_, changed_.notify_all()) {
    changed_.wait(lock, [&] { return !commands_.empty(); });
    const std::function<void()> command = std::move(commands_.front());
    commands_.pop_front();
    lock.unlock();
    command();
    lock.lock();
  }
}

Context* current() { return context_stack->empty() ? nullptr : context_stack->back(); }

int enqueue(Stream* stream, std::function<void()> command) {
  if (!current()) return invalid_context;
  stream = named(stream);
  if (const int error = try_using(stream)) return error;
  if (stream->context != current()) return invalid_handle;
  if (capture_status(stream)) return success;
  follow_others(stream);
  stream->enqueue(std::move(command));
  return success;
}

extern "C" {

int cuInit(unsigned) { return success; }
int cuDeviceGetCount(int* count) { return answer(count, device_count); }
int cuDeviceGet(int* id, int ordinal) { return ordinal < device_count ? answer(id, ordinal) : invalid_value; }
int cuDeviceGetName(char* name, int size, int) { return strncpy(name, "mock", size), success; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return answer(bytes, size_t{1} << 30); }

// Only the first device has memory pools, so both ways of allocating run.
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  constexpr int has_memory_pools = 115;
  return answer(value, int{attribute == has_memory_pools && device == 0});
}

int cuDevicePrimaryCtxRetain(Context** context, int device) { return answer(context, primary(device)); }
int cuDevicePrimaryCtxRelease_v2(int) { return success; }

int cuDevicePrimaryCtxReset_v2(int device) {
  Context& context = *primary(device);
  context.legacy.wait_for(context.legacy.enqueued());
  ++context.resets;
  free_all(device);
  return success;
}

int cuCtxGetCurrent(Context** context) { return answer(context, current()); }
int cuCtxPushCurrent_v2(Context* context) { return context_stack->push_back(context), success; }

int cuCtxPopCurrent_v2(Context** context) {
  if (!(*context = current())) return invalid_context;
  context_stack->pop_back();
  return success;
}

int cuStreamCreate(Stream** stream, unsigned flags) {
  Context* const context = current();
  if (!context) return invalid_context;
  *stream = new Stream(context, flags == 0);
  const std::lock_guard lock(context->mutex);
  if ((*stream)->blocking) context->blocking_streams.push_back(*stream);
  return success;
}

int cuStreamDestroy_v2(Stream* stream) { return stream->check(), success; }

int cuStreamIsCapturing(Stream* stream, int* status) {
  if (!named(stream)) return invalid_context;
  *status = capture_status(named(stream));
  return *status < 0 ? -*status : success;
}

int cuStreamGetCtx(Stream* stream, Context** context) {
  return named(stream) ? answer(context, named(stream)->context) : invalid_context;
}

int cuStreamSynchronize(Stream* stream) {
  if (!named(stream)) return invalid_context;
  if (const int error = try_synchronizing(named(stream))) return error;
  follow_others(named(stream));
  named(stream)->wait_for(named(stream)->enqueued());
  return success;
}

int cuEventCreate(Event** event, unsigned) {
  return current() ? answer(event, new Event(current())) : invalid_context;
}

int cuEventDestroy_v2(Event* event) { return event->check(), delete event, success; }

int cuEventRecord(Event* event, Stream* stream) {
  if (!(stream = named(stream))) return invalid_context;
  if (stream->context != event->context) return invalid_handle;
  event->check();
  if (const int error = try_using(stream)) return error;
  if (capture_status(stream)) return capture_unsupported;  // captured events are not modelled
  follow_others(stream);
  const auto time = std::make_shared<std::chrono::steady_clock::time_point>();
  const std::lock_guard lock(event->mutex);
  event->latest = {stream, stream->enqueue([time] { *time = std::chrono::steady_clock::now(); }), time};
  return success;
}

int cuEventQuery(Event* event) {
  if (const int error = try_unsafe_call()) return error;
  const Point point = event->point();
  return !point.stream || point.stream->has_done(point.count) ? success : not_ready;
}

int cuEventSynchronize(Event* event) {
  if (const int error = try_unsafe_call()) return error;
  if (const Point point = event->point(); point.stream) point.stream->wait_for(point.count);
  return success;
}

int cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  if (cuEventQuery(end) != success) return not_ready;
  const std::chrono::duration<float, std::milli> elapsed = *end->point().time - *start->point().time;
  return answer(milliseconds, elapsed.count());
}

int cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  return enqueue(stream, [point = event->point()] {
    if (point.stream) point.stream->wait_for(point.count);
  });
}

}  // extern "C"

}  // namespace mock
