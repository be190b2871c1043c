#include "os/pages.h"

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

#include "os/address_reuse.h"
#include "os/file.h"
#include "os/syscall.h"

namespace gpuvm::os {
namespace {

constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, which older headers lack

void* mapped(long result) {
  after_getting_addresses();
  return result < 0 ? nullptr : reinterpret_cast<void*>(result);
}

constexpr int flags_of(Protection protection) {
  constexpr int flags[] = {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE};
  return flags[static_cast<int>(protection)];
}

// Free addresses with the same offset in a huge page, or 0. Another thread may take them.
Address place_like(Range pages) {
  if (pages.inner(huge_page_size).empty()) return 0;
  const size_t bytes = pages.size() + huge_page_size;
  const long room = sys(SYS_mmap, 0, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room < 0) return 0;
  sys(SYS_munmap, room, bytes);
  return room + (pages.begin - room) % huge_page_size;
}

bool move_over(Range aside, Range destination, int flags) {
  before_giving_up_addresses();
  return sys(SYS_mremap, aside.begin, aside.size(), destination.size(), MREMAP_MAYMOVE | MREMAP_FIXED | flags,
             destination.begin) >= 0;
}

}  // namespace

size_t page_size() { return getpagesize(); }

void* map(size_t bytes) {
  return mapped(sys(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

Range map_aligned(size_t alignment, size_t bytes) {
  const size_t slack = alignment - page_size();
  void* memory = map(bytes + slack);
  if (!memory) return {};
  const Address begin = align_up(address_of(memory), alignment);
  const Range pages{begin, begin + bytes};
  const Range all = Range::of(memory, bytes + slack);
  populate(page_at(all.begin < begin ? all.begin : all.end - 1));
  for (const Range rest : all.around(pages))
    if (!rest.empty()) unmap(rest);
  return pages;
}

void* map_file(const char* path, size_t bytes) {
  const File file(path, O_RDWR);
  if (!file.is_open() || sys(SYS_lseek, file.descriptor(), 0, SEEK_END) < static_cast<long>(bytes))
    return nullptr;
  return mapped(sys(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0));
}

void unmap(Range pages) {
  before_giving_up_addresses();
  sys(SYS_munmap, pages.begin, pages.size());
}

bool replace(Range pages, Protection protection) {
  return sys(SYS_mmap, pages.begin, pages.size(), flags_of(protection),
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) >= 0;
}

bool discard(Range pages) { return sys(SYS_madvise, pages.begin, pages.size(), MADV_DONTNEED) == 0; }

void prefer_huge_pages(Range pages) { sys(SYS_madvise, pages.begin, pages.size(), MADV_HUGEPAGE); }

bool protect(Range pages, Protection protection) {
  return sys(SYS_mprotect, pages.begin, pages.size(), flags_of(protection)) == 0;
}

void populate(Range pages) {
  if (sys(SYS_madvise, pages.begin, pages.size(), populate_write) != -EINVAL) return;
  for (; !pages.empty(); pages.begin += page_size())
    __atomic_fetch_or(reinterpret_cast<volatile char*>(pages.begin), 0, __ATOMIC_RELAXED);
}

// Linux reads the set before it looks at the invalid `how`.
bool is_page_readable(Address page) {
  return sys(SYS_rt_sigprocmask, -1, page + sizeof(uint64_t), nullptr, sizeof(uint64_t)) != -EFAULT;
}

bool peek(Address address, uint64_t& word) {
  const iovec into{&word, sizeof word}, from{reinterpret_cast<void*>(address), sizeof word};
  return sys(SYS_process_vm_readv, sys(SYS_gettid), &into, 1, &from, 1, 0) == sizeof word;
}

Resident resident(Range pages) {
  constexpr size_t samples = 4;
  size_t found = 0;
  for (size_t sample = 0; sample < samples; ++sample) {
    unsigned char state = 1;
    sys(SYS_mincore, sample_page(pages, sample, samples).begin, page_size(), &state);
    found += state & 1;
  }
  return found == 0 ? Resident::none : found < samples ? Resident::some : Resident::all;
}

Moved move_aside(Range pages) {
  const long result = sys(SYS_mremap, pages.begin, pages.size(), pages.size(),
                          MREMAP_MAYMOVE | MREMAP_DONTUNMAP, place_like(pages));
  if (result < 0)
    return {{}, result == -EFAULT || result == -ENOMEM ? MoveError::try_fewer : MoveError::refused};
  return {Range::of(mapped(result), pages.size()), MoveError::none};
}

bool move_back(Range aside, Range destination) { return move_over(aside, destination, 0); }
bool move_back_and_keep(Range aside, Range destination) {
  return move_over(aside, destination, MREMAP_DONTUNMAP);
}

size_t max_mappings() {
  constexpr size_t linux_default = 65530;
  std::array<char, 24> buffer;
  std::string_view text = File("/proc/sys/vm/max_map_count").read(buffer);
  return text.empty() ? linux_default : take_number(text, 10);
}

}  // namespace gpuvm::os
