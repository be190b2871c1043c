// Requests to drivers and protocols, whose structures may point to further buffers.
#include <linux/ioctl.h>
#include <linux/sockios.h>
#include <linux/userfaultfd.h>
#include <linux/videodev2.h>
#include <net/if.h>
#include <netinet/in.h>
#include <scsi/sg.h>

#include <cstring>

#include "guard/devices.h"
#include "guard/kept.h"
#include "guard/verbs.h"
#include "memory/provenance.h"
#include "memory/registry.h"
#include "memory/step_down.h"
#include "os/sandbox.h"

namespace gpuvm::guard {
namespace {

// No table knows every layout, so each word that could point to an array counts. For good, since a device may
// go on using the buffer, as a camera does.
void keep_pointed_to(Buffers& call, Word structure, size_t size) {
  constexpr size_t longest = 1 * KiB;
  const Range bytes = bytes_at(structure, std::min(size, longest));
  if (bytes.size() < sizeof(Word) || is_drivers_call()) return;
  if (!(runtime_in_use || is_known_readable(bytes)) || !call.peek<const char>(structure, bytes.size())) return;
  for (Address at = bytes.begin; at + sizeof(Word) <= bytes.end; at += sizeof(Word)) {
    Word word;
    std::memcpy(&word, as_pointer(at), sizeof word);
    exclude_pointed_to(word);
  }
}

// The types in requests' numbers.
enum : unsigned {
  block_layer = 0x12,
  performance = '$',
  fence = '>',
  input = 'E',
  nvidia = 'F',
  amd_compute = 'K',
  terminal = 'T',
  shared_buffer = 'b',
  direct_rendering = 'd',
  joystick = 'j',
  user_faults = 0xaa,
};

// Common requests, whose pointers lie at most in the argument itself.
bool is_shallow(unsigned request) {
  switch (_IOC_TYPE(request)) {
    case block_layer: return request != _IO(block_layer, 105);  // BLKPG
    case performance:
    case fence:
    case input:
    case terminal:
    case shared_buffer:
    case joystick:
    case user_faults: return true;
    default: return false;
  }
}

// Of what Linux reads. The GPU's graphics driver may hold a lock that a fetch needs, and leaves stale words in
// its requests.
size_t size_to_follow(unsigned request, bool is_foreign) {
  switch (request) {
    case SG_IO: return sizeof(sg_io_hdr);
    case SIOCGIFCONF: return sizeof(ifconf);
    case SIOCETHTOOL: return sizeof(ifreq);
    default: break;
  }
  const unsigned type = _IOC_TYPE(request);
  const bool is_graphics = type == nvidia || type == direct_rendering || type == amd_compute;
  return _IOC_DIR(request) & _IOC_WRITE && (is_foreign || !is_graphics) ? _IOC_SIZE(request) : 0;
}

// A camera fills them after the call.
void keep_planes(Buffers& call, Word argument) {
  const auto* frame = call.peek<const v4l2_buffer>(argument);
  if (!frame || frame->memory != V4L2_MEMORY_USERPTR) return;
  if (!V4L2_TYPE_IS_MULTIPLANAR(frame->type)) return Buffers::keep(frame->m.userptr, frame->length);
  for (const v4l2_plane& plane :
       kept<v4l2_plane>(address_of(frame->m.planes), std::min<size_t>(frame->length, VIDEO_MAX_PLANES)))
    Buffers::keep(plane.m.userptr, plane.length);
}

// The program's handler fills registered pages when they are touched, so gpuvm's threads must not.
void name_fault_ranges(Buffers& call, unsigned request, Word argument) {
  constexpr unsigned move = 5;
  if (request == UFFDIO_REGISTER) {
    if (const auto* range = call.peek<const uffdio_range>(argument))
      leave_to_driver(bytes_at(range->start, range->len));
  } else if (request == UFFDIO_COPY || _IOC_NR(request) == move) {
    if (const auto* copy = call.peek<const uffdio_copy>(argument))
      call.buffer(copy->src, copy->len, request == UFFDIO_COPY ? Buffers::sent : Buffers::kept);
  }
}

// Pointers may lie at any depth, and Linux may read or write through them.
void hold_everything(Buffers& call) {
  static constinit Notice notice;
  if (any_arrays())
    notice.say("the program controls a device in a way that gpuvm does not know",
               "Every array is synced to the host before each such ioctl",
               "Use that device from another process.");
  call.out(0, Range::everything().size());
}

// ioctl(descriptor, request, argument)
Word control(Call& call) {
  const auto request = static_cast<unsigned>(call.b);
  const unsigned type = _IOC_TYPE(request);
  Buffers held(call);
  // Drivers are careless about the direction in a request's number.
  if (_IOC_DIR(request) != _IOC_NONE) held.out(call.c, _IOC_SIZE(request));
  held.unsized(call.c);
  const bool may_ask = runtime_in_use && !os::sandboxed && !in_forked_child;
  if (is_drivers_call()) {
    if (may_ask && type == direct_rendering) note_gpu_device(as_int(call.a));
    return held.forward();
  }
  if (request == verbs_request) {
    const Range bytes = registered_by(call.c);
    before_registering(bytes);
    const Word result = held.forward();
    if (as_int(result) == 0) after_registering(bytes);
    return result;
  }
  const bool is_foreign = may_ask && !is_shallow(request) && is_foreign_device(as_int(call.a));
  if (request == VIDIOC_QBUF || request == VIDIOC_PREPARE_BUF) keep_planes(held, call.c);
  if (type == user_faults)
    name_fault_ranges(held, request, call.c);
  else
    keep_pointed_to(held, call.c, size_to_follow(request, is_foreign));
  if (is_foreign) hold_everything(held);
  return held.forward();
}

// Most options are only written, and until then hold stale words.
void get_option(Buffers& call, int protocol, int name, Word value, Word size_address) {
  constexpr int zero_copy_receive = 35;
  call.out_sized_by(value, size_address);
  if (protocol == SOL_SOCKET || protocol == IPPROTO_IP || protocol == IPPROTO_IPV6 ||
      (protocol == IPPROTO_TCP && name != zero_copy_receive))
    return;
  if (const auto* size = call.peek<const socklen_t>(size_address)) keep_pointed_to(call, value, *size);
}

}  // namespace

GUARD_BOTH(ioctl, control);
BOTH(setsockopt, in(d, as_count(e)), keep_pointed_to(*this, d, as_count(e)));
BOTH(getsockopt, get_option(*this, as_int(b), as_int(c), d, e));

}  // namespace gpuvm::guard
