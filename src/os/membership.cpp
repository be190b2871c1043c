#include "os/membership.h"

#include <sys/mman.h>

#include "os/file.h"
#include "os/pages.h"

namespace gpuvm::os {
namespace {

constexpr const char* path = "/dev/zero";
constexpr uint64_t process_ids = 1 << 22, groups = 1ULL << 40;

flock lock_of(short type, Range bytes) {
  return {type, SEEK_SET, static_cast<off_t>(bytes.begin), static_cast<off_t>(bytes.size()), 0};
}

// Linux names any one lock among the bytes. The recursion takes the shorter side, to stay shallow.
unsigned count_locks(const File& file, Range bytes) {
  unsigned found = 0;
  while (!bytes.empty()) {
    flock lock = lock_of(F_WRLCK, bytes);
    if (sys(SYS_fcntl, file.descriptor(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK || lock.l_len != 1)
      break;
    auto [shorter, longer] =
        bytes.around({static_cast<Address>(lock.l_start), static_cast<Address>(lock.l_start) + 1});
    if (shorter.size() > longer.size()) std::swap(shorter, longer);
    found += 1 + count_locks(file, shorter);
    bytes = longer;
  }
  return found;
}

}  // namespace

Membership Membership::join(uint64_t group) {
  Membership member;
  member.first_byte_ = (1 + group % (groups - 1)) * process_ids;
  const File file(path);
  const Address own = member.first_byte_ + sys(SYS_getpid);
  const flock lock = lock_of(F_RDLCK, {own, own + 1});
  if (sys(SYS_fcntl, file.descriptor(), F_OFD_SETLK, &lock) != 0) return member;
  const long page = sys(SYS_mmap, 0, page_size(), PROT_NONE, MAP_PRIVATE, file.descriptor(), 0);
  if (page < 0) return member;
  member.mapping_ = page_at(page);
  sys(SYS_madvise, page, page_size(), MADV_DONTFORK);
  return member;
}

void Membership::leave() {
  if (!mapping_.empty()) unmap(mapping_);
  *this = {};
}

std::optional<unsigned> Membership::count() const {
  const unsigned found =
      mapping_.empty() ? 0 : count_locks(File(path), {first_byte_, first_byte_ + process_ids});
  return found ? std::optional(found) : std::nullopt;
}

}  // namespace gpuvm::os
