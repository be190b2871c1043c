#include "linked/errors.h"

#include "os/message.h"

namespace gpuvm::linked {
namespace {

constinit thread_local const char* last_cause = nullptr;

}  // namespace

int fail(int code, const char* cause) {
  last_cause = cause;
  if (print_errors) os::say(gpuvm_strerror(code), ": ", cause);
  return code;
}

void fail_silently(const char* cause) { last_cause = cause; }

}  // namespace gpuvm::linked

const char* gpuvm_error_detail() { return gpuvm::linked::last_cause ? gpuvm::linked::last_cause : ""; }

const char* gpuvm_strerror(int code) {
  switch (code) {
    case 0: return "success";
    case GPUVM_ERROR: return "call out of order";
    case GPUVM_ESALLOC: return "out of memory or threads for the runtime";
    case GPUVM_ENULL: return "null pointer";
    case GPUVM_EARG: return "invalid argument";
    case GPUVM_ETWICE: return "allowed only once";
    case GPUVM_ERANGE: return "overlaps a different array, or runs past its own";
    case GPUVM_ELINK: return "already linked on that device";
    case GPUVM_EHOSTPTR: return "unknown host address";
    case GPUVM_EDEVALLOC: return "out of device memory";
    case GPUVM_EPROT: return "the memory cannot be protected";
    case GPUVM_ENOLINK: return "not linked on that device";
    case GPUVM_ESTATE: return "not possible in the present state";
    case GPUVM_EAPI: return "the device API is missing or failed";
    default: return "unknown error code";
  }
}
