// The rules of stream capture. No graph is built: captured commands are dropped.
#include <map>
#include <utility>

#include "machine.h"

namespace mock {
namespace {

constexpr int global_mode = 0, relaxed_mode = 2;

struct Capture {
  int mode;
  std::thread::id thread;
  bool valid = true;
};

std::mutex captures_mutex;
auto& captures = *new std::map<Stream*, Capture>;  // outlives exit handlers
thread_local int thread_mode = global_mode;

template <class Forbids>
int refuse(int error, Forbids forbids) {
  const std::lock_guard lock(captures_mutex);
  int result = success;
  for (auto& [stream, capture] : captures) {
    if (!forbids(stream, capture)) continue;
    capture.valid = false;
    result = error;
  }
  return result;
}

bool waits_for(const Stream* stream, const Stream* other) {
  return other->blocking && stream == &other->context->legacy;
}

}  // namespace

int try_unsafe_call() {
  return refuse(capture_unsupported, [](Stream*, const Capture& capture) {
    if (thread_mode == relaxed_mode || capture.mode == relaxed_mode) return false;
    return capture.thread == std::this_thread::get_id() ||
           (thread_mode == global_mode && capture.mode == global_mode);
  });
}

int try_using(Stream* stream) {
  if (stream != &stream->context->legacy) stream->check();
  return refuse(implicit_capture,
                [&](Stream* capturing, const Capture&) { return waits_for(stream, capturing); });
}

int try_synchronizing(Stream* stream) {
  if (const int error = try_using(stream)) return error;
  if (const int error = try_unsafe_call()) return error;
  return refuse(capture_unsupported, [&](Stream* capturing, const Capture&) { return capturing == stream; });
}

int capture_status(Stream* stream) {
  const std::lock_guard lock(captures_mutex);
  for (const auto& [capturing, capture] : captures) {
    if (capturing == stream) return capture.valid ? 1 : 2;
    if (waits_for(stream, capturing)) return -implicit_capture;
  }
  return 0;
}

extern "C" {

int cuThreadExchangeStreamCaptureMode(int* mode) { return std::swap(*mode, thread_mode), success; }

int cuStreamBeginCapture_v2(Stream* stream, int mode) {
  const std::lock_guard lock(captures_mutex);
  return stream && captures.emplace(stream, Capture{mode, std::this_thread::get_id()}).second
             ? success
             : capture_unsupported;
}

int cuStreamEndCapture(Stream* stream, void** graph) {
  const std::lock_guard lock(captures_mutex);
  const auto ended = captures.extract(stream);
  *graph = nullptr;
  return ended && ended.mapped().valid ? success : capture_invalidated;
}

}  // extern "C"

}  // namespace mock
