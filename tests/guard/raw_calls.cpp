// Buffers, mappings and processes, by system calls that go around libc.
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <thread>

#include "guard/raw.h"

using namespace support;

namespace {

constexpr Modes three_modes = mode::plain | mode::lazy_remap | mode::auto_gpu;
constexpr int read_write = PROT_READ | PROT_WRITE;

}  // namespace

CASE(raw_calls, write_a_result) {
  const Scene scene;
  for (Word seed = 1; seed < 4; ++seed) REQUIRE(writes_raw(scene.defer(seed), seed));
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 3);
}

CASE(raw_calls, read_into_an_uploaded_array, .modes = three_modes) {
  const Scene scene;
  const ScratchFile file;
  fill(file.view, 2);
  const iovec whole{scene.share(1).data(), array_bytes};
  REQUIRE(raw(SYS_readv, file.descriptor, &whole, 1) == array_bytes && scene.uploads_as(2));
}

CASE(raw_calls, fetch_only_what_they_name, .modes = three_modes) {
  const Scene scene;
  const ScratchFile file;
  scene.defer(1);
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(raw(SYS_write, file.descriptor, "word", 4) == 4));
  REQUIRE(holds(scene.words, 1));
}

CASE(raw_calls, fail_as_they_would_and_leave_errno, .modes = three_modes) {
  const Scene scene;
  const ScratchFile file;
  scene.defer(1);
  errno = EDOM;
  REQUIRE(raw(SYS_write, -1, scene.words.data(), 8) == -EBADF);
  REQUIRE(raw(SYS_writev, file.descriptor, 8, 1) == -EFAULT);
  REQUIRE(raw(1000) == -ENOSYS && raw(SYS_getpid) == getpid() && errno == EDOM);
}

CASE(raw_calls, keep_a_buffer_while_they_sleep, .modes = three_modes) {
  const Scene scene;
  const auto ends = socket_pair(SOCK_STREAM);
  Word* const word = &scene.defer(1)[middle];
  int reader = 0;
  std::thread thread([&] {
    announce_thread(reader);
    REQUIRE(raw(SYS_read, ends[0], word, sizeof *word) == sizeof *word);
  });
  await_sleep(await_flag(reader));
  scene.upload(scene.data, scene.words);
  const Word sent = 7;
  REQUIRE(write(ends[1], &sent, sizeof sent) == sizeof sent);
  thread.join();
  scene.upload(scene.data, scene.words);
  REQUIRE(*word == sent && scene.equals(scene.data, scene.words));
}

// One instruction for all calls, with what compilers put between functions. It has to keep the carry flag.
extern "C" long shared_call(long first, long second, long third, const void* fourth, long number);
extern "C" const volatile unsigned char shared_instruction;
asm(R"(
  .text
  .balign 64
shared_call:
  mov %rcx, %r10
  mov %r8, %rax
  stc
shared_instruction:
  syscall
  jc 1f
  ud2
1:
  ret
  .byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0
)");

CASE(raw_calls, that_are_frequent_take_a_shortcut_and_still_find_their_words, .modes = three_modes) {
  const Scene scene;
  const ScratchFile file;
  const timespec no_time{};
  const auto wait = [&](const Word& word, Word expected) {
    return shared_call(reinterpret_cast<long>(&word), FUTEX_WAIT_PRIVATE, expected, &no_time, SYS_futex);
  };
  scene.defer(1);
  for (int round = 0; round < 1000; ++round) REQUIRE(wait(1, 0) == -EAGAIN);
  REQUIRE_IF_LAZY(shared_instruction, !=, 0x0f);
  REQUIRE_THAT(wait(scene.words[middle], pattern(middle, 1)), ==, -ETIMEDOUT);
  REQUIRE_THAT(shared_call(file.descriptor, reinterpret_cast<long>(scene.defer(2).data()), array_bytes, nullptr,
                           SYS_write),
               ==, array_bytes);
  REQUIRE(holds(file.view, 2));
}

CASE(raw_mappings, that_are_replaced_or_emptied_lose_their_result, .modes = three_modes) {
  const Scene scene = scene_over(mapped_words(array_bytes));
  const Words zeroes = mapped_words(array_bytes);
  const auto place = reinterpret_cast<long>(scene.words.data());
  scene.defer(1);
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(raw(SYS_madvise, place, array_bytes, MADV_DONTNEED) == 0));
  scene.upload(scene.data, scene.words);
  REQUIRE(scene.equals(scene.data, zeroes));
  scene.defer(2);
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(raw(SYS_munmap, place, array_bytes) == 0));
  REQUIRE(raw(SYS_mmap, place, array_bytes, read_write, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
          place);
  scene.upload(scene.data, scene.words);
  REQUIRE(scene.equals(scene.data, zeroes) && holds(scene.defer(3), 3));
}

CASE(raw_mappings, that_move_keep_their_result, .modes = three_modes) {
  const Scene scene = scene_over(mapped_words(array_bytes));
  const Words target = mapped_words(array_bytes);
  REQUIRE(raw(SYS_mremap, scene.defer(1).data(), array_bytes, array_bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
              target.data()) == reinterpret_cast<long>(target.data()));
  REQUIRE(holds(target, 1));
}

CASE(raw_mappings, that_are_protected_stay_so, .modes = three_modes) {
  const Scene scene = scene_over(mapped_words(array_bytes));
  install(SIGSEGV, escape_from_fault);
  REQUIRE(raw(SYS_mprotect, scene.defer(1).data(), array_bytes, PROT_READ) == 0);
  REQUIRE(scene.uploads_as(1) && write_is_caught(&scene.words[middle]));
}

CASE(raw_mappings, from_before_the_first_transfer_are_found, .modes = three_modes) {
  const ScratchFile file;
  const Words shared = mapped_words(array_bytes), sealed = fill(mapped_words(array_bytes), 3);
  REQUIRE(raw(SYS_mmap, shared.data(), array_bytes, read_write, MAP_SHARED | MAP_FIXED, file.descriptor, 0) >
          0);
  REQUIRE(raw(SYS_mprotect, sealed.data(), array_bytes, PROT_READ) == 0);
  const Scene scene;
  scene.defer(1);
  scene.produce(shared, 2);
  scene.upload(scene.data, sealed);
  install(SIGSEGV, escape_from_fault);
  REQUIRE(holds(file.view, 2) && write_is_caught(&sealed[middle]));
}

CASE(raw_processes, by_fork_get_the_result, .modes = three_modes) {
  const Scene scene;
  scene.defer(1);
  const long child = raw(SYS_fork);
  if (child == 0) raw(SYS_exit_group, holds(scene.words, 1) ? 0 : 1);
  require_success(static_cast<int>(child));
  REQUIRE(writes_raw(scene.defer(2), 2));
}

CASE(raw_processes, by_vfork_get_the_result_and_end_no_laziness, .modes = three_modes) {
  const Scene scene;
  static const ScratchFile file;
  for (Word seed = 1; seed < 4; ++seed) {
    scene.defer(seed);
    const long child = raw(SYS_vfork);
    if (child == 0)
      raw(SYS_exit_group,
          raw(SYS_pwrite64, file.descriptor, scene.words.data(), array_bytes, 0) != array_bytes);
    require_success(static_cast<int>(child));
    REQUIRE(holds(file.view, seed) && writes_raw(scene.defer(seed + 10), seed + 10));
  }
}

CASE(raw_processes, by_exec_get_deferred_arguments, .modes = three_modes) {
  const Scene scene;
  char* const text = inside<char>(scene.defer(1));
  strcpy(text, "exit 0");  // NOLINT(clang-analyzer-security.insecureAPI.strcpy): it fits
  push_away(scene);
  const char* const arguments[] = {"sh", "-c", text, nullptr};
  REQUIRE(raw(SYS_execve, "/bin/sh", arguments, environ) == 0);
}

CASE(raw_processes, that_share_memory_end_protection, .modes = three_modes, .says = "shares its memory") {
  const Scene scene;
  static const ScratchFile file;
  static std::atomic<const Word*> to_write;
  scene.defer(1);
  const auto body = [](void*) -> int {
    while (!to_write) raw(SYS_sched_yield);
    return raw(SYS_write, file.descriptor, to_write.load(), array_bytes) != array_bytes;
  };
  const int child = clone(body, mapped_words(MiB).data() + words_in(MiB), CLONE_VM | SIGCHLD, nullptr);
  require_passed_through(scene, 2);
  to_write = scene.produce(scene.words, 3).data();
  require_success(child);
  REQUIRE(holds(file.view, 3));
}

CASE(raw_calls, reach_memory_under_a_protection_key, .modes = three_modes) {
  const Scene scene;
  scene.defer(1);
  const int key = pkey_alloc(0, 0);
  if (key < 0) skip("there are no protection keys here");
  const Words words = fill(mapped_words(array_bytes), 2);
  REQUIRE(pkey_mprotect(words.data(), array_bytes, read_write, key) == 0 && writes_raw(words, 2));
}

CASE(raw_calls, may_be_trapped_by_the_program_itself, .modes = three_modes, .says = "traps its own") {
  const Scene scene;
  static char selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  scene.defer(1);
  install(SIGSYS, [](int, siginfo_t*, void* context) {
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RAX] = 42;
  });
  if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector) != 0)
    skip("there is no dispatch here");
  selector = SYSCALL_DISPATCH_FILTER_BLOCK;
  REQUIRE(raw(SYS_getpid) == 42 && writes_raw(scene.words, 1));
  require_passed_through(scene, 2);
}
