// Primary contexts, the program's own, and each thread's stack of them.
#include "memory.h"

namespace mock {
namespace {

// Plain data, so that it outlives exit handlers.
thread_local std::array<Context*, 32> context_stack;
thread_local size_t stack_depth = 0;

struct Primary {
  Context* const context;
  int references = 0;
};

std::mutex primaries_mutex;

Primary* primary(int device) {
  static Primary primaries[device_count] = {{new Context(0)}, {new Context(1)}};
  return device >= 0 && device < device_count ? &primaries[device] : nullptr;
}

void activate(Context* context) {
  if (!context->legacy) context->legacy = new Stream(context, false);
}

void deactivate(Context* context) {
  context->wait_until_idle();
  context->legacy = nullptr;
  ++context->resets;
  for (Stream* stream : context->all_streams()) stream->destroy();
  remove_regions_of(context);
}

template <class Work>
int with_primary(int device, Work work) {
  TRY(try_driver());
  if (!primary(device)) return invalid_device;
  const std::lock_guard lock(primaries_mutex);
  return work(*primary(device));
}

}  // namespace

std::vector<Stream*> Context::all_streams() {
  const std::lock_guard lock(streams_mutex);
  std::erase_if(streams, [](Stream* each) { return each->destroyed && each->has_done(each->enqueued()); });
  return streams;
}

void Context::wait_until_idle() {
  for (Stream* stream : all_streams()) stream->wait_for(stream->enqueued());
}

Context* current() { return stack_depth ? context_stack[stack_depth - 1] : nullptr; }

int try_context() {
  TRY(try_driver());
  if (!current()) return invalid_context;
  return current()->legacy ? sticky_error.load() : context_is_destroyed;
}

extern "C" {

int cuCtxGetCurrent(Context** context) {
  TRY(try_driver());
  return answer(context, current());
}

int cuCtxPushCurrent_v2(Context* context) {
  TRY(try_driver());
  if (!context) return invalid_value;
  context_stack.at(stack_depth++) = context;
  return success;
}

int cuCtxPopCurrent_v2(Context** context) {
  TRY(try_driver());
  if (!current()) return invalid_context;
  answer(context, current());
  --stack_depth;
  return success;
}

int cuCtxSetCurrent(Context* context) {
  TRY(try_driver());
  if (current()) --stack_depth;
  return context ? cuCtxPushCurrent_v2(context) : success;
}

int cuCtxGetDevice(int* device) {
  TRY(try_driver());
  if (!current()) return invalid_context;
  return current()->legacy ? answer(device, current()->device) : context_is_destroyed;
}

int cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  TRY(try_context());
  return answer(least, 0), answer(greatest, -5), success;
}

int cuCtxSynchronize() {
  TRY(try_unsafe_call_in_context());
  TRY(try_following_all(current()));
  current()->wait_until_idle();
  return sticky_error;
}

int cuCtxCreate_v2(Context** context, unsigned, int device) {
  TRY(try_driver());
  TRY(sticky_error);
  if (!primary(device)) return invalid_device;
  if (!context) return invalid_value;
  activate(*context = new Context(device));
  return cuCtxPushCurrent_v2(*context);
}

int cuCtxCreate_v3(Context** context, void*, int, unsigned flags, int device) {
  return cuCtxCreate_v2(context, flags, device);
}

int cuCtxCreate_v4(Context** context, void*, unsigned flags, int device) {
  return cuCtxCreate_v2(context, flags, device);
}

int cuCtxDestroy_v2(Context* context) {
  TRY(try_driver());
  if (!context) return invalid_value;
  if (context == primary(context->device)->context || !context->legacy) return invalid_context;
  deactivate(context);
  if (context == current()) --stack_depth;
  return success;
}

int cuDevicePrimaryCtxRetain(Context** context, int device) {
  return with_primary(device, [&](Primary& shared) {
    TRY(answer(context, shared.context));
    ++shared.references;
    return activate(shared.context), success;
  });
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  return with_primary(device, [](Primary& shared) {
    if (shared.references == 0) return invalid_context;
    if (--shared.references == 0) deactivate(shared.context);
    return success;
  });
}

// The references stay, but the context is of no use until it is retained again.
int cuDevicePrimaryCtxReset_v2(int device) {
  return with_primary(device, [](Primary& shared) { return deactivate(shared.context), success; });
}

int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  TRY(try_driver());
  if (!primary(device)) return invalid_device;
  TRY(answer(flags, 0));
  return answer(active, primary(device)->context->legacy != nullptr);
}

}  // extern "C"

}  // namespace mock
