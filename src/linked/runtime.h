// What gpuvm_init set up.
#pragma once

#include "linked/back_end.h"
#include "linked/errors.h"

namespace gpuvm::linked {

struct Runtime {
  const BackEnd* back_end;
  std::span<Device*> devices;
};

inline constinit std::atomic<bool> sync_at_unlink = true;

// Whether the collector's signal waits while a lock is held. Needs the setup lock.
void block_collector(bool blocked);

// So that the variables never undo a gpuvm_ctl. Returns an error code, and needs the setup lock.
int read_environment_once();

// Null before gpuvm_init has succeeded.
Runtime* runtime();

// None before gpuvm_init, or in the child of a fork.
std::span<Device*> usable_devices();

// Null for a number that names none.
Device* device_numbered(unsigned number);

inline bool is_all_devices(unsigned number) { return number == static_cast<unsigned>(GPUVM_ALL_DEVICES); }

// 0 or the error, for a number that may be GPUVM_ALL_DEVICES.
inline int check_devices(unsigned number) {
  if (!runtime()) return fail(GPUVM_EARG, "there are no devices before gpuvm_init");
  if (is_all_devices(number) || device_numbered(number)) return 0;
  return fail(GPUVM_EARG, "gpuvm_init was given no device of that number");
}

inline int fail_null_address() { return fail(GPUVM_ENULL, "the host address is null"); }

inline int fail_endless_range() { return fail(GPUVM_EARG, "the range runs past the end of the address space"); }

inline int fail_usage() {
  return fail(GPUVM_EARG, "the usage is not GPUVM_READ_ONLY, GPUVM_WRITE_ONLY or GPUVM_READ_WRITE");
}

}  // namespace gpuvm::linked
