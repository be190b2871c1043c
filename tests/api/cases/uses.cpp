// What a use moves, and what it leaves where it is.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "api/scene.h"
#include "support/status.h"

using namespace api_test;

CASE(uses, a_chain_of_kernels_moves_the_array_once_each_way) {
  start();
  const Words words = linked(aligned_words(8 * MiB), 1);
  REQUIRE_THAT(Counters::now().moved(), ==, 0);
  for (int step = 0; step < 10; ++step) stir(words);
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
  REQUIRE(holds(words, 1, 10));
  REQUIRE_OK(gpuvm_unlink(words.data(), 0));
  const Counters counters = Counters::now();
  REQUIRE_THAT(counters.uploaded, ==, 8 * MiB);
  REQUIRE_THAT(counters.downloaded, ==, 8 * MiB);
  REQUIRE_THAT(counters.uploads_avoided, ==, 72 * MiB);
  REQUIRE_THAT(counters.downloads_avoided, ==, 72 * MiB);
  REQUIRE_THAT(counters.deferred, ==, 10);
  REQUIRE_THAT(counters.faults, >, 0);
}

CASE(uses, only_touched_blocks_move) {
  start();
  const Words words = linked(aligned_words(16 * MiB), 1);
  stir(words);
  const Counters before = Counters::now();
  const size_t read = words_in(3 * MiB), written = words_in(11 * MiB);
  REQUIRE(touch(words[read]) == stirred(pattern(read, 1)));
  words[written] = 42;
  REQUIRE_THAT(before.since().downloaded, ==, 2 * block);
  REQUIRE_THAT(before.since().faults, ==, 2);
  stir(words);
  REQUIRE_THAT(before.since().uploaded, ==, block);
  REQUIRE(words[written] == stirred(42) && holds(words.first(written), 1, 2));
}

CASE(uses, read_only_leaves_host_reads_free) {
  start();
  const Words words = linked(aligned_words(1 * MiB), 1);
  for (int step = 0; step < 3; ++step) REQUIRE(holds(seen_by_kernel(words), 1) && holds(words, 1));
  REQUIRE_THAT(Counters::now().faults, ==, 0);
  REQUIRE_THAT(Counters::now().moved(), ==, 1 * MiB);
  REQUIRE_THAT(Counters::now().downloads_avoided, ==, 0);
  fill(words, 2);
  REQUIRE(holds(seen_by_kernel(words), 2));
}

CASE(uses, write_only_uploads_nothing) {
  start();
  const Words words = linked(heap_words(1 * MiB), 1);
  overwrite(words, 2);
  REQUIRE(holds(words, 2));
  fill(words, 3);
  overwrite(words, 4);
  stir(words);
  REQUIRE(holds(words, 4, 1));
  REQUIRE_THAT(Counters::now().uploaded, ==, 0);
  REQUIRE_THAT(Counters::now().uploads_avoided, ==, 1 * MiB);
}

CASE(uses, an_array_may_start_on_the_device) {
  start();
  const Words words = fill(heap_words(1 * MiB), 1);
  void* buffer = device().buffer(1 * MiB);
  device().fill(buffer, {0, words.size()}, 2);
  REQUIRE_OK(gpuvm_link(words.data(), 1 * MiB, 0, buffer, GPUVM_ON_DEVICE));
  REQUIRE(words.front() == pattern(0, 2));
  stir(words);
  REQUIRE_THAT(Counters::now().moved(), <=, 2 * page_bytes + block);
  REQUIRE(holds(words, 2, 1));
  REQUIRE_THAT(Counters::now().uploaded, ==, 0);
}

CASE(uses, any_size_and_alignment_and_neighbours_keep_their_bytes) {
  start();
  const Words all = mapped_words(block);
  for (const size_t first : {0, 1, 1023, 1024}) {
    for (const size_t count : {1, 1023, 1024, 1025, 2048, 5000}) {
      const Words words = linked(fill(all, 7).subspan(first, count), 1);
      stir(words);
      words.back() = stirred(words.back());
      stir(words);
      REQUIRE(holds(all.first(first), 7) && holds(all.subspan(first + count), 7, 0, first + count));
      REQUIRE(holds(words.first(count - 1), 1, 2) && words.back() == stirred(pattern(count - 1, 1), 3));
      REQUIRE_OK(gpuvm_unlink(words.data(), 0));
    }
  }
}

CASE(uses, any_address_inside_names_the_array) {
  start();
  const Words words = fill(heap_words(block), 1);
  void* buffer = add_link(words);
  char* last = reinterpret_cast<char*>(words.data()) + block - 1;
  REQUIRE(gpuvm_xlate(last, 0) == buffer && !gpuvm_xlate(last + 1, 0));
  REQUIRE_OK(gpuvm_kernel_begin(last, 0, GPUVM_READ_WRITE));
  device().stir(buffer, {0, words.size()});
  REQUIRE_OK(gpuvm_kernel_end(&words[5000], 0));
  REQUIRE_OK(gpuvm_unlink(&words[1], 0));
  REQUIRE(holds(words, 1, 1));
}

CASE(uses, a_nested_begin_keeps_the_results_of_the_outer_use) {
  start();
  for (const int usage : {GPUVM_READ_WRITE, GPUVM_WRITE_ONLY}) {
    for (const Words words : {heap_words(block), aligned_words(block)}) {
      linked(words, 1);
      {
        const Use outer(words, usage);
        outer.fill(2);
        REQUIRE(holds(seen_by_kernel(words), 2));
        REQUIRE(holds(words, 2));  // that end counted as writing
        outer.stir();
      }
      REQUIRE(holds(words, 2, 1));
      REQUIRE_THAT(gpuvm_kernel_end(words.data(), 0), ==, GPUVM_ERROR);
    }
  }
}

CASE(uses, nest_deeply) {
  start();
  const Words words = linked(aligned_words(block), 1);
  stir(words);
  constexpr int depth = 70000;
  for (int use = 0; use < depth; ++use) REQUIRE_OK(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_ONLY));
  for (int use = 0; use < depth; ++use) REQUIRE_OK(gpuvm_kernel_end(words.data(), 0));
  REQUIRE_THAT(gpuvm_kernel_end(words.data(), 0), ==, GPUVM_ERROR);
  REQUIRE(holds(words, 1, 1));
}

CASE(uses, unlink_lifts_all_protection) {
  start();
  const Words words = linked(aligned_words(block), 1);
  void* buffer = gpuvm_xlate(words.data(), 0);
  REQUIRE_OK(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_WRITE));  // and never ended
  device().stir(buffer, {0, words.size()});
  REQUIRE_OK(gpuvm_unlink(words.data(), 0));
  REQUIRE(is_writable(&words.front()) && is_writable(&words.back()) && holds(words, 1, 1));
  REQUIRE_THAT(Counters::now().faults, ==, 0);
  device().peek(buffer, 0, fill(words, 2));
  REQUIRE(holds(words, 1, 1));
}

CASE(uses, unlink_need_not_sync) {
  start(1, GPUVM_UNLINK_NO_SYNC_BACK);
  REQUIRE_THAT(get(GPUVM_CTL_SYNC_AT_UNLINK), ==, 0);
  const Words words = aligned_words(block);
  for (const int sync : {0, 1}) {
    stir(linked(words, 1));
    REQUIRE_OK(gpuvm_unlink(words.data(), 0));
    REQUIRE(is_writable(words.data()) && holds(words, 1, sync));
    REQUIRE_THAT(Counters::now().downloaded, ==, sync * block);
    set(GPUVM_CTL_SYNC_AT_UNLINK, 1);
  }
}

CASE(uses, constant_memory_stays_constant) {
  start();
  const Words words = fill(mapped_words(block), 1);
  REQUIRE(mprotect(words.data(), block, PROT_READ) == 0);
  add_link(words);
  REQUIRE(holds(seen_by_kernel(words), 1));
  stir(words);
  REQUIRE(holds(words, 1) && !is_writable(words.data()));
  REQUIRE(mprotect(words.data(), block, PROT_READ | PROT_WRITE) == 0);
  stir(fill(words, 2));
  REQUIRE(holds(words, 2, 1));
}

CASE(uses, constant_memory_is_sent_again_with_its_edges) {
  start();
  const Words mapped = mapped_words(2 * block), words = fill(mapped.subspan(5, words_in(block)), 1);
  REQUIRE(mprotect(mapped.data(), 2 * block, PROT_READ) == 0);
  add_link(words);
  stir(words);
  REQUIRE(holds(seen_by_kernel(words), 1));
  REQUIRE_THAT(Counters::now().moved(), ==, 2 * block);

  // But not over what an open use has written.
  const Use open(words, words.first(10), GPUVM_READ_WRITE);
  open.stir();
  for (int step = 0; step < 2; ++step) Use(words, words.last(10), GPUVM_READ_WRITE).stir();
  REQUIRE(holds(open.peek(), 1, 1));
}

// From here on, any system call but the last kills the process.
static void forbid_system_calls() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  const sock_fprog program{std::size(rules), rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      unguarded_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) != 0)
    skip("the kernel refuses seccomp filters");
}

// Under CUDA each end records an event.
CASE(uses, of_a_resident_array_need_no_lock_or_system_call, .modes = mode::opencl) {
  start();
  const Words input = linked(aligned_words(block + 100), 1);
  const Words output = linked(mapped_words(block), 2);
  const Words cached = linked(aligned_words(block), 3, managed);
  REQUIRE(holds(seen_by_kernel(input), 1));
  stir(output);
  stir(cached);
  const Counters before = Counters::now();
  forbid_system_calls();
  for (int step = 0; step < 1000; ++step) {
    const Use reading(input, GPUVM_READ_ONLY), nested(input, GPUVM_READ_ONLY);
    const Use writing(output, GPUVM_WRITE_ONLY), updating(cached, GPUVM_READ_WRITE);
  }
  _exit(before.since().moved() == 0 ? 0 : 1);
}
