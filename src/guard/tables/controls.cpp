// Requests to drivers and protocols, whose structures may point to further buffers.
#include <linux/ioctl.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <scsi/sg.h>

#include <cstring>

#include "guard/buffers.h"
#include "memory/heap_blocks.h"
#include "memory/page_set.h"
#include "memory/provenance.h"
#include "memory/registry.h"

namespace gpuvm::guard {
namespace {

// No table knows every layout, so each word that could point to an array counts. For good, since a device may
// go on using the buffer, as a camera does. Two pages bar an array that starts there, even with an edge.
void keep_pointed_to(Buffers& call, Word structure, size_t size) {
  constexpr size_t longest = 1 * KiB;
  const Range bytes = bytes_at(structure, std::min(size, longest));
  if (bytes.size() < sizeof(Word) || is_own_call() || DriverScope::active()) return;
  if (!(runtime_in_use || is_known_readable(bytes)) || !call.peek<const char>(structure, bytes.size())) return;
  for (Address at = bytes.begin; at + sizeof(Word) <= bytes.end; at += sizeof(Word)) {
    Word word;
    std::memcpy(&word, as_pointer(at), sizeof word);
    if (word == 0 || !known_addresses.contains(word)) continue;
    const Range byte = bytes_at(word, 1);
    if (const Range block = heap_blocks.starting_at(word); !block.empty())
      exclude(block);
    else if (is_tracked(byte) || is_anonymous(byte.outer(page_bytes)))
      exclude(bytes_at(word, page_bytes + 1));
  }
}

// Of what Linux reads. A graphics driver may hold a lock that a fetch needs, and leaves stale words in its
// requests.
size_t size_to_follow(unsigned request) {
  constexpr unsigned nvidia = 'F', direct_rendering = 'd', amd_compute = 'K';
  switch (request) {
    case SG_IO: return sizeof(sg_io_hdr);
    case SIOCGIFCONF: return sizeof(ifconf);
    case SIOCETHTOOL: return sizeof(ifreq);
    default: break;
  }
  const unsigned type = _IOC_TYPE(request);
  const bool is_graphics = type == nvidia || type == direct_rendering || type == amd_compute;
  return _IOC_DIR(request) & _IOC_WRITE && !is_graphics ? _IOC_SIZE(request) : 0;
}

// Drivers are careless about the direction in a request's number.
void control_argument(Buffers& call, Word request, Word argument) {
  if (_IOC_DIR(request) != _IOC_NONE) call.out(argument, _IOC_SIZE(request));
  call.unsized(argument);
  keep_pointed_to(call, argument, size_to_follow(request));
}

}  // namespace

BOTH(ioctl, control_argument(*this, b, c));
BOTH(setsockopt, in(d, as_count(e)), keep_pointed_to(*this, d, as_count(e)));
BOTH(getsockopt, out_sized_by(d, e));

}  // namespace gpuvm::guard
