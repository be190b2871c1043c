// What gpuvm counts, both for the whole run and for each call site.
#pragma once

#include <cstdint>

namespace gpuvm {

enum class Counter : uint8_t {
  upload_requested,    // bytes that the program asked to send to a device
  download_requested,  // bytes that it asked to get back
  uploaded,            // bytes that really went from host to device
  downloaded,          // bytes that really went from device to host
  device_copied,       // bytes that gpuvm copied between device buffers
  pinned_moved,        // the part of uploaded and downloaded that used the program's pinned pages
  transfers,           // calls that asked for a transfer
  deferred,            // those of them that left their pages protected
  faults,
  evictions,
  device_copy_ns,  // by device events; this and the next two only while timing is on
  host_copy_ns,
  fault_ns,
  count
};

// Why a transfer was not deferred.
enum class Bypass : uint8_t {
  policy_off,
  small,
  does_not_pay,
  untracked_memory,
  memory_in_use,
  user_event,
  no_device_memory,
  too_many_mappings,
  irregular_call,
  stepped_down,
  count
};

}  // namespace gpuvm
