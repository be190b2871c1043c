// Streams, their implicit order, and host functions.
#include "machine.h"

namespace mock {
namespace {

Stream* thread_stream(Context* context) {
  thread_local std::array<Stream*, 64> own;
  for (Stream* stream : own)
    if (stream && stream->context == context && !stream->is_over()) return stream;
  for (Stream*& stream : own)
    if (!stream || stream->is_over()) return stream = new Stream(context, true);
  die("a thread uses too many contexts");
}

// Calls `visit` for each stream that this one is implicitly ordered with.
template <class Visit>
void for_each_followed(Stream* stream, Visit visit) {
  Stream* const legacy = stream->context->legacy;
  if (stream->blocking) visit(legacy);
  if (stream != legacy) return;
  for (Stream* other : stream->context->all_streams())
    if (other->blocking) visit(other);
}

void call_back(Context* context, const Command& call) {
  const std::lock_guard lock(context->host_functions_mutex);
  in_host_function = true;
  call();
  in_host_function = false;
}

}  // namespace

Lifetime::Lifetime(Context* owner) : context(owner), resets(owner->resets) {}

bool Lifetime::is_over() const { return destroyed || resets != context->resets; }

void Lifetime::check() const {
  if (is_over()) die("a handle was used after it was destroyed, or its context was reset");
}

Stream::Stream(Context* owner, bool is_blocking) : Lifetime(owner), blocking(is_blocking) {
  std::thread(&Stream::serve, this).detach();
  const std::lock_guard lock(owner->streams_mutex);
  owner->streams.push_back(this);
}

uint64_t Stream::enqueue(Command command) {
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

void Stream::destroy() {
  const std::lock_guard lock(mutex_);
  destroyed = true;
  changed_.notify_all();
}

void Stream::serve() {
  for (std::unique_lock lock(mutex_);; ++done_, changed_.notify_all()) {
    changed_.wait(lock, [&] { return !commands_.empty() || destroyed; });
    if (commands_.empty()) return;
    Command command = std::move(commands_.front());
    commands_.pop_front();
    lock.unlock();
    command();
    command = nullptr;
    lock.lock();
  }
}

int try_naming(Stream*& stream) {
  TRY(try_driver());
  const auto handle = reinterpret_cast<uintptr_t>(stream);
  if (handle > per_thread_handle) return stream->check(), sticky_error.load();
  TRY(try_context());
  const bool is_own = handle == per_thread_handle || (!stream && in_per_thread_form);
  stream = is_own ? thread_stream(current()) : current()->legacy.load();
  return success;
}

void follow_others(Stream* stream) {
  for_each_followed(stream, [&](Stream* other) {
    if (const uint64_t count = other->enqueued(); !other->has_done(count))
      stream->enqueue([=] { other->wait_for(count); });
  });
}

int enqueue(Stream* stream, Command command) {
  TRY(try_context());
  TRY(try_naming(stream));
  TRY(try_using(stream));
  if (capture(stream, command)) return success;
  const ContextLock lock(stream->context->calls_mutex);
  follow_others(stream);
  stream->enqueue([command = std::move(command)] {
    if (!sticky_error) command();
  });
  return success;
}

int drain(Stream* stream) {
  follow_others(stream);
  stream->wait_for(stream->enqueued());
  return sticky_error;
}

Command host_command(HostFunction function, void* data) {
  return [=, context = current()] { call_back(context, [=] { function(data); }); };
}

extern "C" {

int cuStreamCreate(Stream** stream, unsigned flags) {
  TRY(try_context());
  if (!stream || flags > non_blocking) return invalid_value;
  return answer(stream, new Stream(current(), flags == blocking));
}

int cuStreamCreateWithPriority(Stream** stream, unsigned flags, int) { return cuStreamCreate(stream, flags); }

int cuStreamDestroy_v2(Stream* stream) {
  if (reinterpret_cast<uintptr_t>(stream) <= per_thread_handle) return invalid_handle;
  TRY(try_naming(stream));
  return stream->destroy(), success;
}

int cuStreamGetCtx(Stream* stream, Context** context) {
  TRY(try_naming(stream));
  return answer(context, stream->context);
}

int cuStreamGetId(Stream* stream, uint64_t* id) {
  TRY(try_naming(stream));
  return answer(id, reinterpret_cast<uintptr_t>(stream));
}

int cuStreamGetFlags(Stream* stream, unsigned* flags) {
  TRY(try_naming(stream));
  return answer(flags, stream->blocking || stream == stream->context->legacy ? blocking : non_blocking);
}

int cuStreamQuery(Stream* stream) {
  TRY(try_naming(stream));
  TRY(try_synchronizing(stream));
  bool idle = stream->has_done(stream->enqueued());
  if (!stream->blocking)
    for_each_followed(stream, [&](Stream* other) { idle &= other->has_done(other->enqueued()); });
  return idle ? sticky_error.load() : not_ready;
}

int cuStreamSynchronize(Stream* stream) {
  TRY(try_naming(stream));
  TRY(try_synchronizing(stream));
  if (!stream->blocking) return drain(stream);
  stream->wait_for(stream->enqueued());  // only its next command will follow the legacy stream
  return sticky_error;
}

int cuLaunchHostFunc(Stream* stream, HostFunction function, void* data) {
  return function ? enqueue(stream, host_command(function, data)) : invalid_value;
}

// Unlike a host function, a callback also runs after a failure, and cannot be captured.
int cuStreamAddCallback(Stream* const handle, StreamCallback callback, void* data, unsigned flags) {
  if (!callback || flags) return invalid_value;
  Stream* stream = handle;
  TRY(try_naming(stream));
  TRY(try_using(stream));
  if (capture_status(stream)) return capture_unsupported;
  const ContextLock lock(stream->context->calls_mutex);
  follow_others(stream);
  stream->enqueue([=] { call_back(stream->context, [=] { callback(handle, sticky_error, data); }); });
  return success;
}

}  // extern "C"

}  // namespace mock
