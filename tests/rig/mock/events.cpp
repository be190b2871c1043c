// Events. Those of a capture are not modelled.
#include <algorithm>
#include <chrono>

#include "machine.h"

namespace mock {
namespace {

using Clock = std::chrono::steady_clock;

// The latest record of an event.
struct Point {
  void wait() const {
    if (stream) stream->wait_for(count);
    for (const Point& other : others) other.wait();
  }

  bool is_reached() const {
    return (!stream || stream->has_done(count)) && std::ranges::all_of(others, &Point::is_reached);
  }

  Stream* stream = nullptr;
  uint64_t count = 0;
  std::shared_ptr<Clock::time_point> time;
  std::vector<Point> others{};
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

}  // namespace

extern "C" {

int cuEventCreate(Event** event, unsigned) {
  TRY(try_context());
  if (!event) return invalid_value;
  auto* const made = new Event(current());
  const ContextLock lock(current()->calls_mutex);
  const TouchingMemory touching;
  *event = made;
  return success;
}

int cuEventDestroy_v2(Event* event) {
  TRY(try_driver());
  event->check();
  delete event;
  return sticky_error;
}

int cuEventRecord(Event* event, Stream* stream) {
  TRY(try_naming(stream));
  if (!event || stream->context != event->context) return invalid_handle;
  event->check();
  if (capture_status(stream) > 0) return capture_unsupported;
  const auto time = std::make_shared<Clock::time_point>();
  TRY(try_using(stream));
  const ContextLock calls_lock(stream->context->calls_mutex);
  const std::lock_guard lock(event->mutex);
  // An event in a blocking stream follows the legacy stream, but does not make its own stream wait.
  Stream* const legacy = stream->context->legacy;
  std::vector<Point> followed;
  if (stream->blocking)
    followed.push_back({legacy, legacy->enqueued(), {}});
  else
    follow_others(stream);
  const Command stamp = [time] { *time = Clock::now(); };
  const bool is_idle = stream->has_done(stream->enqueued());
  if (is_idle) stamp();
  event->latest = {stream, is_idle ? 0 : stream->enqueue(stamp), time, followed};
  return success;
}

// It follows all of the context's streams, and holds none of them back.
int cuCtxRecordEvent(Context* context, Event* event) {
  TRY(try_driver());
  TRY(sticky_error);
  if (!event || event->context != context) return invalid_handle;
  event->check();
  TRY(try_following_all(context));
  const ContextLock calls_lock(context->calls_mutex);
  std::vector<Point> ends;
  for (Stream* stream : context->all_streams())
    if (const uint64_t count = stream->enqueued(); !stream->has_done(count))
      ends.push_back({stream, count, {}});
  const std::lock_guard lock(event->mutex);
  event->latest = {nullptr, 0, std::make_shared<Clock::time_point>(Clock::now()), ends};
  return success;
}

int cuEventQuery(Event* event) {
  TRY(try_driver());
  TRY(try_unsafe_call());
  return event->point().is_reached() ? sticky_error.load() : not_ready;
}

int cuEventSynchronize(Event* event) {
  TRY(try_driver());
  TRY(try_unsafe_call());
  event->point().wait();
  return sticky_error;
}

int cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  TRY(cuEventQuery(end));
  const std::chrono::duration<float, std::milli> elapsed = *end->point().time - *start->point().time;
  return answer(milliseconds, elapsed.count());
}

int cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  return event ? enqueue(stream, [point = event->point()] { point.wait(); }) : invalid_handle;
}

}  // extern "C"

}  // namespace mock
