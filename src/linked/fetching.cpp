// Copies to the host that the program asks for without waiting, and its hook on all such copies.
#include "device/continuation.h"
#include "linked/events.h"
#include "linked/lookup.h"
#include "linked/ordering.h"
#include "linked/parts.h"
#include "memory/array_pins.h"

using namespace gpuvm;
using namespace gpuvm::linked;

namespace {

// Bytes that a later kernel replaces are no longer wanted: the host will see that kernel's. It may have only
// the first or last page in common with them.
bool fetch_unless_overtaken(Range bytes) {
  const FetchFor cause(Need::host);
  // The holder's work may be in a queue that waits for this fetch.
  const LockedLinkedArray array(bytes.data(), [](const Array& held) {
    return !held.linked || static_cast<const LinkedArray&>(held).holder_waits;
  });
  if (!array) return true;
  for (Range pages : {bytes.outer(os::page_size()), bytes.inner(os::page_size())}) {
    pages = pages.clip(array->pages());
    if (pages.empty() || is_being_written(*array, pages)) continue;
    const std::optional<Fences> later = producers_of(*array, pages);
    if (later && later->empty()) to_host(*array, pages, Access::read);
    if (!later || later->empty()) return later.has_value();
  }
  return true;
}

int start_fetch(void* ptr, size_t nbytes, FenceRef& fetched) {
  const LockedLinkedArray array(ptr);
  if (!array) return fail_unknown_address();
  if (const int error = check_extent(*array, ptr, nbytes)) return error;
  const Range bytes = Range::of(ptr, nbytes);
  if (is_being_written(*array, bytes)) return fail(GPUVM_ESTATE, "a use that writes these bytes is still open");
  std::optional<Fences> producers = producers_of(*array, bytes.outer(os::page_size()).clip(array->pages()));
  if (!producers) return fail(GPUVM_EAPI, "the kernel that wrote these bytes failed");
  fetched = run_after(std::move(*producers),
                      [bytes](bool produced) { return produced && fetch_unless_overtaken(bytes); });
  return 0;
}

}  // namespace

int gpuvm_fetch_async(void* ptr, size_t nbytes, gpuvm_event* event) {
  if (!ptr) return fail_null_address();
  if (!event) return fail(GPUVM_ENULL, "the place for the event is null");
  if (nbytes == 0) return fail(GPUVM_EARG, "the size is zero");
  FenceRef fetched;
  if (const int error = start_fetch(ptr, nbytes, fetched)) return error;
  *event = hand_out(std::move(fetched));  // with no lock, since that may be in the array
  return 0;
}

int gpuvm_set_post_copy(void* hostptr, gpuvm_post_copy hook, void* context) {
  if (!hostptr) return fail_null_address();
  if (!hook) return fail(GPUVM_ENULL, "the hook is null");
  const LockedLinkedArray array(hostptr);
  if (!array) return fail_unknown_address();
  if (array->in_use()) return fail(GPUVM_ESTATE, "a kernel's use of the array is still open");
  // Once the host has seen a part of a result, it is too late for the hook to run on it.
  if (!array->pages().empty() && array->runs.at(array->pages().begin).pages != array->bytes)
    to_host(*array, array->pages(), Access::read);
  forbid_pins(*array);  // pinned pages would be filled before the hook has run
  array->post_copy.set(hook, context, array->given_size);
  return 0;
}
