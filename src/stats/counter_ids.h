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
  direct,              // the part of them that gpuvm moved at once, in the driver's place
  transfers,           // calls that asked for a transfer
  deferred,            // those of them that left their pages protected
  maps,                // calls that mapped device memory, which move what the driver sees fit
  mapped,              // their bytes
  faults,
  evictions,
  contexts,
  kernels,
  shared_memory_devices,  // not 0 if a device in use shares the host's memory
  device_copy_ns,         // by device events; this and the next two only while timing is on
  host_copy_ns,
  fault_ns,
  // Bytes asked for; these two only for a report.
  into_fresh_pages,  // of transfers into pages that a plain run would have had to fault in
  in_background,     // of transfers that moved after their calls had returned
  count
};

// Why a transfer was not deferred.
enum class Bypass : uint8_t {
  policy_off,
  small,
  warming_up,
  does_not_pay,
  own_pinned,
  given_to_device,
  svm,
  mapped_file,
  stack,
  linked,
  barred_memory,
  untracked_memory,
  kernels_reach_memory,
  memory_in_use,
  user_event,
  no_device_memory,
  too_many_mappings,
  gaps,
  irregular_call,
  paused,
  forked_child,
  stepped_down,
  count
};

// Why bytes were fetched. After any reason but the first two, gpuvm no longer sees whether the host uses them.
enum class Need : uint8_t { host, exit, fork, eviction, idle, context_end, callback, unlink, other, count };

// Where gpuvm holds memory that a plain run would not.
enum class Side : uint8_t { host, device, count };

}  // namespace gpuvm
