// Pages that are removed, replaced, moved, locked or protected by the program.
#include <sys/shm.h>
#include <sys/syscall.h>

#include <cerrno>

#include "guard/fixtures.h"

using namespace support;

namespace {

constexpr int read_write = PROT_READ | PROT_WRITE, anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

struct Mapped : Scene {
  Mapped() : Scene(scene_over(mapped_words(array_bytes))) {}

  Words lower() const { return words.first(middle); }
  bool upper_holds(Word seed) const { return support::holds(words.last(middle), seed, 0, middle); }
  bool uploads_faithfully() const {
    upload(data, words);
    return equals(data, words);
  }
};

bool is_zero(ConstWords words) {
  return std::ranges::all_of(words, [](Word word) { return word == 0; });
}

void map_at(Words words, int flags, int file = -1) {
  REQUIRE(mmap(words.data(), words.size_bytes(), read_write, flags, file, 0) == words.data());
}

// Destroys the lower half, and leaves zeros there.
template <class Wipe>
void wipes(Wipe wipe) {
  const Mapped scene;
  scene.defer(1);
  REQUIRE_MOVES_AT_MOST(array_bytes / 2, wipe(scene.lower()));
  REQUIRE(scene.uploads_faithfully() && is_zero(scene.lower()) && scene.upper_holds(1));
  scene.share(2);
  wipe(scene.lower());
  REQUIRE(scene.uploads_faithfully() && is_zero(scene.lower()) && scene.upper_holds(2));
}

// The other view changes behind gpuvm's back.
void require_shared_with(const Scene& scene, Words other_view) {
  require_passed_through(scene, 2);
  REQUIRE(holds(other_view, 2));
  scene.upload(scene.data, scene.words);
  fill(other_view, 3);
  REQUIRE(scene.uploads_as(3));
}

}  // namespace

CASE(pages, replaced) {
  wipes([](Words half) { map_at(half, anonymous | MAP_FIXED); });
}

CASE(pages, unmapped_and_mapped_again) {
  wipes([](Words half) {
    REQUIRE(munmap(half.data(), half.size_bytes()) == 0);
    void* const again =
        mmap(half.data(), half.size_bytes(), read_write, anonymous | MAP_FIXED_NOREPLACE, -1, 0);
    if (again == MAP_FAILED && errno == EEXIST) skip("another thread took the address");
    REQUIRE(again == half.data());
  });
}

CASE(pages, given_back) {
  wipes([](Words half) { REQUIRE(madvise(half.data(), half.size_bytes(), MADV_DONTNEED) == 0); });
}

CASE(pages, given_back_by_number) {
  wipes([](Words half) { REQUIRE(syscall(SYS_madvise, half.data(), half.size_bytes(), MADV_DONTNEED) == 0); });
}

CASE(pages, harmless_advice_fetches_nothing) {
  const Mapped scene;
  scene.defer(1);
  REQUIRE_MOVES_AT_MOST(0, madvise(scene.words.data(), array_bytes / 2, MADV_HUGEPAGE));
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(madvise(scene.words.data(), array_bytes / 4, MADV_SEQUENTIAL) == 0));
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(posix_madvise(scene.words.data(), array_bytes, POSIX_MADV_DONTNEED) == 0));
  REQUIRE(holds(scene.words, 1));
}

CASE(pages, failed_calls_lose_nothing) {
  const Mapped scene;
  const auto fails = [&](auto call) {
    REQUIRE(call(scene.defer(1).data()) && holds(scene.words, 1));
    scene.defer(2);
  };
  fails([](Word* start) { return munmap(start + 1, array_bytes) != 0; });
  fails([](Word* start) { return munmap(start, SIZE_MAX / 2) != 0; });
  fails([](Word* start) { return madvise(start + 1, array_bytes, MADV_DONTNEED) != 0; });
  fails([](Word* start) {
    return mmap(start, array_bytes, read_write, MAP_PRIVATE | MAP_FIXED, -1, 0) == MAP_FAILED;
  });
  fails([](Word* start) {
    return mmap(start, array_bytes, read_write, MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED;
  });
  fails([](Word* start) {
    return mmap(start, array_bytes, read_write, anonymous | MAP_FIXED_NOREPLACE, -1, 0) != start;
  });
  fails([](Word* start) { return mremap(start, array_bytes, SIZE_MAX / 2, 0) == MAP_FAILED; });
}

CASE(pages, moved_after_a_partial_fetch) {
  Mapped scene;
  REQUIRE(scene.defer(1)[middle] == pattern(middle, 1));
  void* moved = mremap(scene.words.data(), array_bytes, 16 * array_bytes, MREMAP_MAYMOVE);
  REQUIRE(moved != MAP_FAILED);
  scene.words = {static_cast<Word*>(moved), array_words};
  REQUIRE(scene.uploads_as(1) && holds(scene.words, 1) && holds(scene.defer(2), 2));
}

CASE(pages, moved_onto_another_array) {
  const Mapped scene;
  const Words source = scene.produce(mapped_words(array_bytes), 2);
  Word* const target = scene.share(1).data();
  REQUIRE(mremap(source.data(), array_bytes, array_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
  REQUIRE(scene.uploads_as(2) && holds(scene.words, 2));
}

CASE(pages, file_is_mapped_over_a_heap_block) {
  const Scene scene = scene_over({static_cast<Word*>(valloc(array_bytes)), array_words});
  const ScratchFile file;
  map_at(scene.defer(1), MAP_SHARED | MAP_FIXED, file.descriptor);
  require_shared_with(scene, file.view);
}

CASE(pages, segment_is_attached_over_an_array) {
  const Mapped scene;
  const int segment = shmget(IPC_PRIVATE, array_bytes, 0600);
  if (segment < 0) skip("there is no System V shared memory here");
  auto* other_view = static_cast<Word*>(shmat(segment, nullptr, 0));
  shmctl(segment, IPC_RMID, nullptr);
  REQUIRE(shmat(segment, scene.defer(1).data(), SHM_REMAP) == scene.words.data());
  require_shared_with(scene, {other_view, array_words});
}

CASE(pages, protected_by_the_program) {
  const Mapped scene;
  install(SIGSEGV, escape_from_fault);
  REQUIRE(mprotect(scene.defer(1).data(), array_bytes, PROT_READ) == 0);
  REQUIRE(holds(scene.words, 1) && scene.uploads_as(1) && write_is_caught(&scene.words[middle]));
  REQUIRE(mprotect(scene.words.data(), array_bytes, read_write) == 0);
  REQUIRE(holds(scene.defer(2), 2));
}

CASE(pages, opened_by_the_program) {
  const Mapped scene;
  REQUIRE(mprotect(scene.defer(1).data(), array_bytes, read_write) == 0 && holds(scene.words, 1));
  REQUIRE(mprotect(scene.share(2).data(), array_bytes, read_write) == 0);
  fill(scene.words, 3);
  REQUIRE(scene.uploads_as(3));
}

CASE(pages, reserved_then_committed) {
  auto* reserved = static_cast<Word*>(mmap(nullptr, 16 * array_bytes, PROT_NONE, anonymous, -1, 0));
  const Scene scene = scene_over({reserved + array_words, array_words});
  REQUIRE(mprotect(scene.words.data(), array_bytes, read_write) == 0);
  REQUIRE(holds(scene.defer(1), 1));
}

CASE(pages, locked) {
  const Mapped scene;
  if (mlock(inside<char>(scene.defer(1)), 16 * KiB) != 0 && errno == EPERM) skip("mlock is not allowed here");
  std::array<unsigned char, 4> resident{};
  REQUIRE(mincore(inside<char>(scene.words), 16 * KiB, resident.data()) == 0 && (resident[3] & 1));
  REQUIRE(holds(scene.words, 1));
  require_passed_through(scene, 2);
  map_at(scene.words, anonymous | MAP_FIXED);
  REQUIRE(holds(scene.defer(3), 3));
}

CASE(pages, all_locked, .says = "locks all its memory") {
  const Mapped scene;
  scene.defer(1);
  if (mlockall(MCL_CURRENT | MCL_ONFAULT) != 0) skip("mlockall is not allowed here");
  REQUIRE(holds(scene.words, 1));
  require_passed_through(scene, 2);
}

CASE(pages, wiped_in_a_child) {
  const Mapped scene;
  REQUIRE(madvise(scene.defer(1).data(), array_bytes, MADV_WIPEONFORK) == 0 && holds(scene.words, 1));
  require_passed_through(scene, 2);
  const pid_t child = fork();
  if (child == 0) _exit(!is_zero(scene.words));
  require_success(child);
}

// mremap takes one mapping only, so the advice must also reach the pages that are being read ahead.
CASE(pages, advised_during_a_scan_stay_one_mapping) {
  constexpr size_t bytes = 32 * MiB;
  const Device device = Device::open();
  for (Word round = 0; round < 12; ++round) {
    const Words words = device.produce(mapped_words(bytes), round);
    REQUIRE(holds(words.first(words.size() / 4), round));
    REQUIRE(round % 2 ? madvise(words.data(), bytes, MADV_DONTDUMP) == 0
                      : posix_madvise(words.data(), bytes, POSIX_MADV_SEQUENTIAL) == 0);
    void* grown = mremap(words.data(), bytes, 2 * bytes, MREMAP_MAYMOVE);
    REQUIRE(grown != MAP_FAILED && holds({static_cast<Word*>(grown), words.size()}, round));
    REQUIRE(munmap(grown, 2 * bytes) == 0);
  }
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 12);
}

CASE(pages, advised_through_a_descriptor, .modes = mode::plain | mode::lazy_remap) {
  const Mapped scene;
  const long self = syscall(SYS_pidfd_open, getpid(), 0);
  const iovec lower{scene.words.data(), array_bytes / 2};
  scene.defer(1);
  REQUIRE_MOVES_AT_MOST(0, syscall(SYS_process_madvise, self, &lower, 1, MADV_COLD, 0));
  if (syscall(SYS_process_madvise, self, &lower, 1, MADV_DONTNEED, 0) < 0) skip("Linux is older than 6.13");
  REQUIRE(scene.uploads_faithfully() && is_zero(scene.lower()) && scene.upper_holds(1));
}

CASE(pages, beside_sealed_ones_survive_their_removal, .modes = mode::plain | mode::lazy_remap) {
  constexpr long seal = 462;
  const Words all = mapped_words(array_bytes + page_bytes);
  const Scene scene = scene_over(all.last(array_words));
  if (syscall(seal, all.data(), page_bytes, 0) != 0) skip("Linux is older than 6.10");
  scene.defer(1);
  REQUIRE(munmap(all.data(), all.size_bytes()) != 0 && holds(scene.words, 1));
  scene.defer(2);
  REQUIRE(mmap(all.data(), all.size_bytes(), read_write, anonymous | MAP_FIXED, -1, 0) == MAP_FAILED);
  REQUIRE(holds(scene.words, 2));
}

// gpuvm's reserve of mappings may let a call succeed, so there are two.
CASE(pages, survive_a_hole_that_cannot_be_cut, .modes = mode::plain | mode::lazy_remap) {
  constexpr size_t most_mappings = 100'000;
  const Device device = Device::open();
  // Between pages that they cannot merge with, so that lifting their protection frees no mapping.
  auto* around = static_cast<Word*>(mmap(nullptr, 5 * array_bytes, PROT_EXEC, anonymous, -1, 0));
  const std::array<Words, 2> arrays{
      {{around + array_words, array_words}, {around + 3 * array_words, array_words}}};
  for (const Words words : arrays) {
    map_at(words, anonymous | MAP_FIXED);
    device.produce(words, 1);
  }
  auto* filler = static_cast<char*>(mmap(nullptr, most_mappings * page_bytes, PROT_NONE, anonymous, -1, 0));
  std::array<bool, 2> failed{};
  for (size_t index = 0, page = 1; index < arrays.size(); ++index) {
    while (page < most_mappings && mprotect(filler + page * page_bytes, page_bytes, PROT_READ) == 0) page += 2;
    if (page >= most_mappings) skip("vm.max_map_count is too large to reach");
    failed[index] = munmap(inside<char>(arrays[index]), MiB) != 0;
  }
  REQUIRE(munmap(filler, most_mappings * page_bytes) == 0);
  for (size_t index = 0; index < arrays.size(); ++index)
    REQUIRE(failed[index] ? holds(arrays[index], 1) : holds(arrays[index].last(middle), 1, 0, middle));
}

CASE(pages, in_a_vast_reservation_are_deferred_and_never_fetched, .modes = mode::plain | mode::lazy_remap) {
  constexpr size_t vast = 1024 * GiB;
  void* reserved = mmap(nullptr, vast, PROT_NONE, anonymous | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) skip("the address space is limited");
  const Scene scene = scene_over({static_cast<Word*>(reserved) + words_in(vast / 2), array_words});
  REQUIRE(mprotect(scene.words.data(), array_bytes, read_write) == 0);
  scene.defer(1);
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(munmap(reserved, vast) == 0));
}
