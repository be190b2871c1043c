// A process at the limits that the system sets for it.
#include <gpuvm.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <thread>
#include <vector>

#include "limits/cap.h"
#include "limits/subject.h"

using namespace support;

namespace {

size_t max_mappings() {
  size_t most = 0;
  std::ifstream("/proc/sys/vm/max_map_count") >> most;
  if (most > 2 * MiB) skip("vm.max_map_count is too high to reach");
  return most;
}

// Takes all the mappings that are left but a few. Raw pages that nobody touches cost no memory.
class MappingHog {
 public:
  void leave_only(size_t spare) {
    while (mprotect(pages_ + 2 * taken_ * page_bytes, page_bytes, PROT_READ) == 0) ++taken_;
    for (; spare > 0; spare -= 2)
      REQUIRE(mprotect(pages_ + 2 * --taken_ * page_bytes, page_bytes, PROT_NONE) == 0);
  }

 private:
  char* pages_ = static_cast<char*>(
      mmap(nullptr, 2 * max_mappings() * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  size_t taken_ = 0;
};

void touch_here_and_there(const Subject& subject) {
  for (unsigned touch = 0; touch < 24; ++touch) {
    const size_t index = scattered(touch, subject.words.size());
    touch % 3 ? subject.check(index) : subject.rewrite(index);
  }
}

}  // namespace

CASE(mappings, run_out_again_and_again, .environment = "GPUVM_AUDIT=1") {
  Subject subjects[] = {Subject(8 * MiB), Subject(8 * MiB), Subject(8 * MiB), Subject(8 * MiB),
                        Subject(8 * MiB)};
  for (Subject& subject : subjects) subject.stir(), subject.stir();
  MappingHog hog;
  size_t turn = 0;
  for (const size_t spare : {20, 4, 0, 2, 0}) {
    hog.leave_only(spare);
    touch_here_and_there(subjects[turn++]);
  }
  hog.leave_only(20);
  for (Subject& subject : subjects) subject.stir(), subject.check();
  REQUIRE_FAULTS();
}

CASE(mappings, are_left_for_the_program_by_many_small_arrays, .modes = mode::linked, .timeout_seconds = 300) {
  const size_t count = std::min<size_t>(max_mappings(), 70'000) * 2 / 3, stride = words_in(2 * page_bytes);
  const Words words = mapped_words(count * stride * sizeof(Word));
  cl_mem buffer = device().buffer(page_bytes);
  device().fill(buffer, 5);
  for (size_t array = 0; array < count; ++array)
    REQUIRE_CL(gpuvm_link(&words[array * stride], page_bytes, 0, buffer, GPUVM_ON_DEVICE));
  REQUIRE_THAT(mapping_count(), <, max_mappings() / 2);
  for (size_t array = 0; array < count; ++array) REQUIRE_THAT(words[array * stride + 9], ==, pattern(9, 5));
  REQUIRE_FAULTS();
}

CASE(address_space, is_capped, .environment = "GPUVM_AUDIT=1") {
  Subject subject(32 * MiB);
  for (const size_t spare : {12 * MiB, 1 * MiB, size_t{0}}) {
    subject.stir(), subject.stir();
    const Cap cap(RLIMIT_AS, status_bytes("VmSize:") + spare);
    touch_here_and_there(subject);
    subject.check();
  }
  REQUIRE_FAULTS();
}

// Whatever fits, a fetch must not take the last of it from the driver.
CASE(address_space, is_capped_just_above_what_a_fetch_takes) {
  for (size_t spare = 64 * KiB; spare < 64 * KiB + 8 * page_bytes; spare += page_bytes) {
    Subject subject(1 * MiB);
    subject.stir(), subject.stir();
    const Cap cap(RLIMIT_AS, status_bytes("VmSize:") + spare);
    subject.check();
  }
  REQUIRE_FAULTS();
}

CASE(descriptors, are_used_up) {
  Subject subject(8 * MiB);
  subject.stir();
  const Cap cap(RLIMIT_NOFILE, 0);
  touch_here_and_there(subject);
  subject.stir();
  subject.check();
  REQUIRE_FAULTS();
}

CASE(user, has_no_privileges) {
  Subject subject(8 * MiB);
  subject.stir();
  constexpr uid_t nobody = 65534;
  if (geteuid() == 0 && (setgid(nobody) != 0 || setuid(nobody) != 0)) skip("there is no other user to become");
  const Cap cap(RLIMIT_MEMLOCK, 0);
  touch_here_and_there(subject);
  Subject later(8 * MiB);
  for (Subject* each : {&subject, &later}) each->stir(), each->check();
  REQUIRE_FAULTS();
}

// libc signals every thread for it, and meanwhile lets none start: not even the worker that a fault waits for.
CASE(user, changes_while_threads_fault) {
  Subject subject(8 * MiB);
  std::atomic<bool> over = false;
  std::thread changer([&] {
    for (; !over; usleep(100)) REQUIRE(setuid(getuid()) == 0);
  });
  for (unsigned round = 1; round <= 16; ++round) {
    subject.stir();
    std::vector<std::jthread> readers(round);
    for (std::jthread& reader : readers) reader = std::jthread([&] { touch_here_and_there(subject); });
  }
  over = true;
  changer.join();
  REQUIRE_FAULTS();
}

// realloc is no cancellation point, but the driver's wait that gpuvm makes inside it would be.
CASE(threads, are_not_cancelled_inside_gpuvm) {
  Subject subject(8 * MiB);
  subject.stir();
  bool kept_in_place = false;
  std::thread([&] {
    pthread_cancel(pthread_self());
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the block must stay the subject's.
    kept_in_place = realloc(subject.words.data(), subject.words.size_bytes()) == subject.words.data();
    pthread_testcancel();
  }).join();
  REQUIRE(kept_in_place);
  subject.stir();
  subject.check();
}
