// The rules of stream capture.
#include <map>
#include <utility>

#include "machine.h"

namespace mock {
namespace {

struct Capture {
  int mode;
  std::thread::id thread;
  bool valid = true;
  Graph graph{};
};

std::mutex captures_mutex;
auto& captures = *new std::map<Stream*, Capture>;  // outlives exit handlers
thread_local int thread_mode = global_capture;

// With the lock. A capture ends with its stream.
void forget_abandoned() {
  std::erase_if(captures, [](const auto& entry) { return entry.first->is_over(); });
}

template <class Forbids>
int refuse(int error, Forbids forbids) {
  const std::lock_guard lock(captures_mutex);
  forget_abandoned();
  int result = success;
  for (auto& [stream, capture] : captures) {
    if (!forbids(stream, capture)) continue;
    capture.valid = false;
    result = error;
  }
  return result;
}

bool waits_for(const Stream* stream, const Stream* other) {
  return other->blocking && stream == other->context->legacy;
}

}  // namespace

int try_unsafe_call() {
  return refuse(capture_unsupported, [](Stream*, const Capture& capture) {
    if (thread_mode == relaxed_capture || capture.mode == relaxed_capture) return false;
    return capture.thread == std::this_thread::get_id() ||
           (thread_mode == global_capture && capture.mode == global_capture);
  });
}

int try_unsafe_call_in_context() {
  TRY(try_context());
  return try_unsafe_call();
}

int try_using(Stream* stream) {
  return refuse(implicit_capture,
                [&](Stream* capturing, const Capture&) { return waits_for(stream, capturing); });
}

int try_synchronizing(Stream* stream) {
  TRY(try_using(stream));
  TRY(try_unsafe_call());
  return refuse(capture_unsupported, [&](Stream* capturing, const Capture&) { return capturing == stream; });
}

int try_following_all(const Context* context) {
  return refuse(capture_unsupported,
                [&](Stream* capturing, const Capture&) { return capturing->context == context; });
}

int capture_status(Stream* stream) {
  const std::lock_guard lock(captures_mutex);
  forget_abandoned();
  for (const auto& [capturing, capture] : captures) {
    if (capturing == stream) return capture.valid ? 1 : 2;
    if (waits_for(stream, capturing)) return -implicit_capture;
  }
  return 0;
}

bool capture(Stream* stream, const Command& command) {
  const std::lock_guard lock(captures_mutex);
  const auto found = captures.find(stream);
  if (found != captures.end()) found->second.graph.nodes.push_back(command);
  return found != captures.end();
}

extern "C" {

int cuThreadExchangeStreamCaptureMode(int* mode) { return std::swap(*mode, thread_mode), success; }

int cuStreamIsCapturing(Stream* stream, int* status) {
  TRY(try_naming(stream));
  const int found = capture_status(stream);
  return found < 0 ? -found : answer(status, found);
}

int cuStreamBeginCapture_v2(Stream* stream, int mode) {
  TRY(try_naming(stream));
  if (stream == stream->context->legacy) return capture_unsupported;
  const std::lock_guard lock(captures_mutex);
  return captures.emplace(stream, Capture{mode, std::this_thread::get_id()}).second ? success
                                                                                    : capture_unsupported;
}

int cuStreamEndCapture(Stream* stream, Graph** graph) {
  TRY(try_naming(stream));
  const std::lock_guard lock(captures_mutex);
  const auto ended = captures.extract(stream);
  *graph = ended && ended.mapped().valid ? keep(std::move(ended.mapped().graph)) : nullptr;
  return *graph ? success : capture_invalidated;
}

}  // extern "C"

}  // namespace mock
