// From the program's pointer and device number to an array and its replicas.
#pragma once

#include "linked/linked_array.h"
#include "linked/runtime.h"
#include "memory/coherence.h"
#include "memory/registry.h"

namespace gpuvm::linked {

// Any address inside an array names it.
inline Range byte_at(const void* pointer) { return Range::of(pointer, 1); }

// For the fast path. The record may have become unused since, or another linked array's.
inline LinkedArray* find_unlocked(const void* pointer) {
  const std::optional<ArrayEntry> entry = find_array(byte_at(pointer));
  return entry && entry->linked ? &as_linked(*entry->array) : nullptr;
}

// The lock of the array that holds an address. False unless that is a linked one.
struct LockedLinkedArray {
  explicit LockedLinkedArray(const void* pointer, bool (*gives_up)(const Array&) = nullptr)
      : locked(byte_at(pointer), gives_up) {}

  explicit operator bool() const { return locked && locked->linked; }
  LinkedArray& operator*() const { return as_linked(*locked); }
  LinkedArray* operator->() const { return &**this; }

  LockedArray locked;
};

inline int fail_unknown_address() { return fail(GPUVM_EHOSTPTR, "no linked array holds that address"); }

inline int fail_too_many_buffers() { return fail(GPUVM_ESALLOC, "an array can be on 62 devices at most"); }

inline bool names(unsigned number, unsigned device_number) {
  return is_all_devices(number) || number == device_number;
}

// Whether the array has a link, with a buffer or for now without, on a device that the number names.
inline bool is_linked_on(const LinkedArray& array, unsigned number) {
  return array.links().find_if([&](const LinkedReplica* replica) { return names(number, replica->number); }) ||
         array.managed.find_if([&](unsigned managed) { return names(number, managed); });
}

// 0 or the error.
inline int check_link(const LockedLinkedArray& array, unsigned number) {
  if (!array) return fail_unknown_address();
  return is_linked_on(*array, number) ? 0 : fail(GPUVM_ENOLINK, "the array has no link on that device");
}

inline int check_extent(const LinkedArray& array, const void* pointer, size_t size) {
  const size_t room = Range{address_of(pointer), array.bytes.begin + array.given_size}.size();
  return size > room ? fail(GPUVM_ERANGE, "the range runs past the end of the array") : 0;
}

// The replicas that a device number names, which may be GPUVM_ALL_DEVICES.
inline os::Vector<LinkedReplica*> replicas_named(const LinkedArray& array, unsigned number) {
  os::Vector<LinkedReplica*> named;
  for (LinkedReplica* replica : array.links())
    if (names(number, replica->number)) named.push_back(replica);
  return named;
}

// Gives up the lock if no link is left.
void remove_links(LockedArray& array, unsigned number, OnlyCopy only_copy);

}  // namespace gpuvm::linked
