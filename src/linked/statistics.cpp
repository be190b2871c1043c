#include <cstring>

#include "device/transfer.h"
#include "linked/runtime.h"
#include "memory/device_cache.h"
#include "stats/counters.h"

using namespace gpuvm;

namespace {

uint64_t all_cached_bytes() {
  uint64_t bytes = 0;
  for (Device* device : linked::usable_devices()) bytes += device->cached_bytes;
  return bytes;
}

}  // namespace

int gpuvm_stat(int parameter, void* value) {
  if (!value) return linked::fail(GPUVM_ENULL, "the place for the value is null");
  const Counters& counters = own_counters();
  const auto answer = [&](auto figure) {
    memcpy(value, &figure, sizeof figure);
    return 0;
  };
  const auto seconds = [&](uint64_t ns) { return answer(static_cast<double>(ns) * 1e-9); };
  const auto excess = [&](Counter more, Counter less) {
    const uint64_t subtracted = counters[less];
    return std::max(counters[more], subtracted) - subtracted;
  };
  switch (parameter) {
    case GPUVM_STAT_ENABLED: return answer(int{timing_enabled});
    case GPUVM_STAT_NDEVS:
      return answer(static_cast<unsigned>(linked::runtime() ? linked::runtime()->devices.size() : 0));
    case GPUVM_STAT_COPY_TIME: return seconds(counters[Counter::device_copy_ns]);
    case GPUVM_STAT_HOST_COPY_TIME: return seconds(counters[Counter::host_copy_ns]);
    case GPUVM_STAT_PAGEFAULT_TIME: return seconds(counters[Counter::fault_ns]);
    case GPUVM_STAT_PAGEFAULTS: return answer(counters[Counter::faults]);
    case GPUVM_STAT_UPLOAD_BYTES: return answer(counters[Counter::uploaded]);
    case GPUVM_STAT_DOWNLOAD_BYTES: return answer(counters[Counter::downloaded]);
    case GPUVM_STAT_UPLOAD_BYTES_AVOIDED: return answer(excess(Counter::upload_requested, Counter::uploaded));
    case GPUVM_STAT_DOWNLOAD_BYTES_AVOIDED:
      return answer(excess(Counter::download_requested, Counter::downloaded));
    case GPUVM_STAT_EVICTIONS: return answer(counters[Counter::evictions]);
    case GPUVM_STAT_DEFERRED_TRANSFERS: return answer(counters[Counter::deferred]);
    case GPUVM_STAT_DEVICE_COPY_BYTES: return answer(counters[Counter::device_copied]);
    case GPUVM_STAT_PINNED_BYTES: return answer(counters[Counter::pinned_moved]);
    case GPUVM_STAT_CACHED_BYTES: return answer(all_cached_bytes());
    case GPUVM_STAT_UPLOAD_BYTES_REQUESTED: return answer(counters[Counter::upload_requested]);
    case GPUVM_STAT_DOWNLOAD_BYTES_REQUESTED: return answer(counters[Counter::download_requested]);
    case GPUVM_STAT_TRANSFERS: return answer(counters[Counter::transfers]);
    case GPUVM_STAT_PEAK_HOST_BYTES: return answer(counters[Side::host]);
    case GPUVM_STAT_PEAK_DEVICE_BYTES: return answer(counters[Side::device]);
    default: return linked::fail(GPUVM_EARG, "the parameter is not a GPUVM_STAT_ figure");
  }
}
