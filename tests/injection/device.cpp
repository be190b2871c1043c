// Failures of the driver. Without the preload library, the cases try the linked API.
#include "injection/trials.h"
#include "mock_gpu/driver.h"
#include "support/harness/case.h"

using namespace injection;

namespace {

void fail_calls(unsigned kinds, const char* name, Lasting lasting, Allowed allowed) {
  static unsigned chosen = 0;
  chosen = kinds;
  mock_gpu::controls().fails = [](mock_gpu::Call call) { return call & chosen && next_call_fails(); };
  try_each_point(name, lasting, allowed);
}

}  // namespace

CASE(device, any_one_call_fails, .timeout_seconds = 300) {
  fail_calls(mock_gpu::any_call, "any call", Lasting::once, Allowed::nothing);
}

CASE(device, runs_out_of_memory_queues_or_pins, .timeout_seconds = 300) {
  fail_calls(mock_gpu::allocation, "allocation", Lasting::permanently, Allowed::error_code);
  fail_calls(mock_gpu::queue_creation, "queue creation", Lasting::permanently, Allowed::error_code);
  fail_calls(mock_gpu::mapping, "pinning", Lasting::permanently, Allowed::nothing);
}

CASE(device, is_lost, .timeout_seconds = 300) {
  fail_calls(mock_gpu::any_call, "every call", Lasting::permanently, Allowed::abort_with_reason);
}
