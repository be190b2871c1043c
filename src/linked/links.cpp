// Making and finding links.
#include "linked/allocator.h"
#include "linked/lookup.h"
#include "linked/orphaned_fences.h"
#include "linked/record.h"
#include "memory/array_pins.h"
#include "memory/device_cache.h"
#include "memory/lifecycle.h"
#include "os/mappings.h"

using namespace gpuvm;
using namespace gpuvm::linked;

namespace {

constexpr int try_again = 1;
constexpr int one_way = GPUVM_HOST_TO_DEVICE | GPUVM_DEVICE_TO_HOST;

struct Request {
  Storage storage;
  unsigned number;
  int flags;

  bool has(int flag) const { return flags & flag; }
  Flow flow() const {
    if (has(GPUVM_HOST_TO_DEVICE)) return Flow::to_device;
    return has(GPUVM_DEVICE_TO_HOST) ? Flow::to_host : Flow::both;
  }
};

int check_flags(const Request& request) {
  const int place = request.flags & ~(GPUVM_API | GPUVM_MANAGED | one_way);
  if (place != GPUVM_ON_HOST && place != GPUVM_ON_DEVICE)
    return fail(GPUVM_EARG,
                "the flags need one of GPUVM_ON_HOST and GPUVM_ON_DEVICE, and only a link's others");
  if ((request.flags & one_way) == one_way) return fail(GPUVM_EARG, "the flags name both one-way directions");
  if (place == GPUVM_ON_DEVICE && request.has(GPUVM_HOST_TO_DEVICE | GPUVM_MANAGED))
    return fail(GPUVM_EARG, "a GPUVM_HOST_TO_DEVICE or GPUVM_MANAGED array cannot start GPUVM_ON_DEVICE");
  if (request.has(GPUVM_MANAGED) && (request.storage.handle || request.storage.must_be_image))
    return fail(GPUVM_EARG, "a GPUVM_MANAGED link takes no buffer or image");
  return request.has(GPUVM_MANAGED) || request.storage.handle
             ? 0
             : fail(GPUVM_ENULL, "the buffer or image is null");
}

// Unless somebody reports that the pages are freed, a pin could outlive them. And a driver may use the
// processor for a tiny copy, such as that of a last page which is nearly all padding.
bool may_pin(const LinkedArray& array, Range host) {
  const bool tiny_tail = host != array.bytes && host.end % os::page_size() < Pinned::least_download;
  return !array.read_only && !tiny_tail && (guards_are_live || is_allocated(host));
}

int add_link(LinkedArray& array, unsigned number, const Request& request) {
  if (request.has(GPUVM_MANAGED)) {
    array.managed.push_back(number);
    return 0;
  }
  Buffer* buffer = runtime()->back_end->share(*device_numbered(number), request.storage);
  if (!buffer) return GPUVM_EARG;
  auto* replica = os::create<LinkedReplica>(*buffer, false);
  replica->number = number;
  replica->missed_results.add(array.results);
  if (request.has(GPUVM_ON_HOST)) replica->linked_at = replica->device().position();
  adopt_orphaned_fences(*replica);
  if (!attach(array, *replica)) {
    replica->destroy();
    return fail_too_many_buffers();
  }
  if (buffer->is_image || buffer->may_be_on_host) forbid_pins(array);  // the driver may copy with the processor
  array.fast_path.remember(replica->number, replica->buffer.handle);
  return 0;
}

// All of them or none. The array has none yet on the devices that the request names.
int add_links(LockedArray& locked, const Request& request) {
  LinkedArray& array = as_linked(*locked);
  int error = 0;
  for (unsigned number = 0; !error && number < runtime()->devices.size(); ++number)
    if (names(request.number, number)) error = add_link(array, number, request);
  if (!error && request.has(GPUVM_ON_DEVICE) && !prefer_replica(array, **array.links().begin()))
    error = fail(GPUVM_EAPI, "the array's edges could not be read from the device");
  if (error) remove_links(locked, request.number, OnlyCopy::discard);
  return error;
}

int link_new_array(Range bytes, const Request& request) {
  using os::Protection;
  const Range host = request.storage.host;
  const std::optional<Protection> protection = os::least_protection(bytes);
  if (find_array(bytes)) return try_again;  // and what was seen may be gpuvm's own protection
  if (protection < Protection::read)
    return fail(GPUVM_EPROT, "some of the array is not mapped, or not readable");
  if (protection == Protection::read && request.has(GPUVM_ON_DEVICE | GPUVM_DEVICE_TO_HOST))
    return fail(GPUVM_EPROT, "the array is read-only, so it cannot receive the device's data");
  LockedArray locked = LockedArray::add<Record>(bytes);
  if (!locked)
    return find_array(bytes) ? try_again : fail(GPUVM_ESALLOC, "there is no memory for one more array");
  LinkedArray& array = as_linked(*locked);
  array.given_size = host.size();
  array.flow = request.flow();
  array.read_only = protection == Protection::read;
  array.pinnable = may_pin(array, host);
  array.last_used = 0;
  return add_links(locked, request);
}

int link_known_array(Range bytes, const Request& request) {
  LockedArray locked(bytes);
  if (!locked) return try_again;
  if (!locked->linked) {
    untrack(locked);  // the engine gives way
    return try_again;
  }
  const LinkedArray& array = as_linked(*locked);
  if (array.bytes != bytes || array.given_size != request.storage.host.size())
    return fail(GPUVM_ERANGE, "the bytes overlap a linked array that begins or ends elsewhere");
  if (is_linked_on(array, request.number)) return fail(GPUVM_ELINK, "the array has a link on that device");
  if (request.has(GPUVM_ON_DEVICE))
    return fail(GPUVM_ETWICE, "only an array's first link can be GPUVM_ON_DEVICE");
  if (request.flow() != array.flow) return fail(GPUVM_EARG, "the array's other links have other one-way flags");
  return add_links(locked, request);
}

int link(void* hostptr, size_t nbytes, Request request) {
  if (!hostptr) return fail_null_address();
  if (nbytes == 0) return fail(GPUVM_EARG, "the size is zero");
  if (const int error = check_devices(request.number)) return error;
  if (const int error = check_flags(request)) return error;
  if (in_forked_child) return fail(GPUVM_ESTATE, "the child of a fork cannot use devices");
  for (unsigned number = 0; number < runtime()->devices.size(); ++number)
    if (names(request.number, number) && !runtime()->back_end->reopen(runtime()->devices[number]))
      return fail(GPUVM_EAPI, "the device was reset, and arrays from before that are still linked there");
  request.storage.host = Range::of(hostptr, nbytes);
  if (request.storage.host.size() != nbytes) return fail_endless_range();
  const Range bytes = with_padding(request.storage.host);
  int result = try_again;
  while (result == try_again) result = (find_array(bytes) ? link_known_array : link_new_array)(bytes, request);
  return result;
}

}  // namespace

int gpuvm_link(void* hostptr, size_t nbytes, unsigned idev, void* devbuf, int flags) {
  return link(hostptr, nbytes, {{devbuf, {}}, idev, flags});
}

int gpuvm_link_image(void* hostptr, size_t nbytes, size_t row_pitch, size_t slice_pitch, unsigned idev,
                     void* image, int flags) {
  return link(hostptr, nbytes, {{image, {}, row_pitch, slice_pitch, true}, idev, flags});
}

void* gpuvm_xlate(void* hostptr, unsigned idev) {
  const Device* device = device_numbered(idev);
  const LinkedArray* seen = device ? find_unlocked(hostptr) : nullptr;
  if (void* handle = seen ? seen->fast_path.handle(idev) : nullptr) return handle;
  const LockedLinkedArray array(hostptr);
  const LinkedReplica* replica = device && array ? array->link_on(*device) : nullptr;
  if (!replica) {
    fail_silently("no array at that address has a buffer on a device of that number");
    return nullptr;
  }
  array->fast_path.remember(replica->number, replica->buffer.handle);
  open_fast_path(*array, *replica);
  return replica->buffer.handle;
}
