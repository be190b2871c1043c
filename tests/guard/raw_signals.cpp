// Signals and threads beside system calls that go around libc.
#include <aio.h>
#include <poll.h>
#include <sys/epoll.h>

#include <atomic>
#include <cerrno>
#include <thread>
#include <vector>

#include "guard/raw.h"

using namespace support;

namespace {

constexpr Modes three_modes = mode::plain | mode::lazy_remap | mode::auto_gpu;

Words result;
int handled;

void write_result(int, siginfo_t*, void*) {
  REQUIRE(writes_raw(result, 1));
  raise_flag(handled);
}

void note_place(int, siginfo_t*, void* context) {
  const greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  REQUIRE(registers[REG_RSP] - frame < 64 * KiB);  // on the interrupted stack
  raise_flag(handled);
}

template <class Call>
void interrupt(Call call, int answer_to = -1) {
  int sleeper = handled = 0;
  std::thread thread([&] { announce_thread(sleeper), call(); });
  await_sleep(await_flag(sleeper));
  pthread_kill(thread.native_handle(), SIGUSR1);
  await_flag(handled);
  if (answer_to >= 0) REQUIRE(write(answer_to, "x", 1) == 1);
  thread.join();
}

}  // namespace

CASE(raw_masks, may_block_everything) {
  const Scene scene;
  scene.defer(1);
  const RawMask before = raw_mask(SIG_SETMASK, every_signal);
  REQUIRE(writes_raw(scene.words, 1) && holds(scene.defer(2), 2));
  REQUIRE_THAT(raw_mask(SIG_SETMASK, bit_of(SIGSYS)), ==, every_signal);
  REQUIRE(writes_raw(scene.defer(3), 3) && is_blocked(SIGSYS) && !is_blocked(SIGSEGV));
  REQUIRE_THAT(raw_mask(SIG_SETMASK, before), ==, bit_of(SIGSYS));
}

CASE(raw_masks, may_have_blocked_everything_before_opencl, .modes = three_modes) {
  raw_mask(SIG_SETMASK, every_signal);
  const Scene scene;
  REQUIRE(writes_raw(scene.produce(scene.words, 1), 1) && holds(scene.produce(scene.words, 2), 2));
  REQUIRE(is_blocked(SIGSYS) && is_blocked(SIGSEGV));
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 2);
}

CASE(raw_masks, keep_sigsys_pending, .modes = three_modes) {
  result = Scene().defer(1);
  install(SIGSYS, write_result);
  change_mask(SIG_BLOCK, only(SIGSYS));
  sigset_t pending;
  REQUIRE(raise(SIGSYS) == 0 && !handled && sigpending(&pending) == 0 && sigismember(&pending, SIGSYS));
  raw_mask(SIG_UNBLOCK, bit_of(SIGSYS));
  REQUIRE(handled);
}

CASE(raw_masks, come_back_with_a_jump, .modes = three_modes) {
  change_mask(SIG_BLOCK, only(SIGSYS));
  if (sigsetjmp(escape, 1) == 0) {
    result = Scene().defer(1);
    siglongjmp(escape, 1);
  }
  REQUIRE(writes_raw(result, 1) && is_blocked(SIGSYS));
}

CASE(raw_masks, come_back_when_an_older_call_ends, .modes = three_modes) {
  static int entered, go;
  const auto ends = socket_pair(SOCK_STREAM);
  install(SIGALRM, [](int, siginfo_t*, void*) { raise_flag(entered), await_flag(go); });
  const auto afterwards = [](auto call) {
    return std::thread([call] {
      change_mask(SIG_BLOCK, only(SIGSYS));
      call();
      REQUIRE(raw(SYS_getpid) == getpid() && is_blocked(SIGSYS));
    });
  };
  std::thread in_handler = afterwards([] { raise(SIGALRM); });
  std::thread in_command = afterwards([&] {
    const std::string end = std::to_string(ends[0]);
    REQUIRE(system(("echo >&" + end + "; read x <&" + end).c_str()) == 0);
  });
  char byte = 0;
  REQUIRE(await_flag(entered) && read(ends[1], &byte, 1) == 1 && holds(Scene().defer(1), 1));
  raise_flag(go);
  REQUIRE(write(ends[1], "\n", 1) == 1);
  in_handler.join(), in_command.join();
}

CASE(raw_masks, that_leave_sigsys_open_still_do, .modes = three_modes) {
  raw_mask(SIG_SETMASK, every_signal & ~bit_of(SIGSYS) & ~bit_of(SIGSEGV) & ~bit_of(SIGSTKFLT));
  result = Scene().defer(1);
  install(SIGSYS, write_result);
  REQUIRE(!is_blocked(SIGSYS) && raise(SIGSYS) == 0 && handled);
}

CASE(raw_masks, may_want_the_stand_in_itself, .modes = mode::plain | mode::lazy_remap,
     .says = "uses SIGRTMIN+19") {
  change_mask(SIG_BLOCK, only(SIGRTMIN + 19));
  const Scene scene;
  require_passed_through(scene, 1);
  change_mask(SIG_UNBLOCK, only(SIGSYS));
  REQUIRE(raise(SIGRTMIN + 19) == 0 && is_blocked(SIGRTMIN + 19) && !is_blocked(SIGSYS));
}

CASE(raw_handlers, with_their_own_return_leave_no_signal_behind, .modes = three_modes) {
  static std::atomic<int> received;
  free(Scene().defer(1).data());
  raw_install(SIGRTMIN, [](int, siginfo_t*, void*) { ++received; });
  constexpr int signals = 2000;
  std::thread sender([target = pthread_self()] {
    for (int number = 0; number < signals; ++number) {
      while (received < number) sched_yield();
      REQUIRE(pthread_kill(target, SIGRTMIN) == 0);
    }
  });
  while (received < signals) sched_yield();
  sender.join();
}

CASE(raw_handlers, leave_sigsys_fatal, .modes = three_modes, .dies_of = SIGSYS) {
  Scene().defer(1);
  signal(SIGSYS, SIG_DFL);  // PoCL's compiler has set a handler
  raise(SIGSYS);
}

CASE(raw_handlers, are_kept_behind_gpuvms, .modes = three_modes) {
  const Scene scene;
  result = scene.defer(1);
  raw_install(SIGSEGV, escape_from_fault);
  REQUIRE(raw_install(SIGSYS, write_result).handler != write_result);
  REQUIRE(holds(result, 1) && write_is_caught(bad_address));
  scene.defer(1);
  REQUIRE(raise(SIGSYS) == 0 && handled);
  const RawAction shown = raw_install(SIGSYS, nullptr);
  REQUIRE(shown.handler == write_result && shown.mask == every_signal);
}

CASE(raw_handlers, from_before_opencl_may_use_a_result, .modes = three_modes) {
  raw_install(SIGALRM, write_result);
  raw_install(SIGWINCH, [](int, siginfo_t*, void*) { REQUIRE(holds(result, 2)); });
  const Scene scene;
  result = scene.defer(1);
  REQUIRE(raise(SIGALRM) == 0 && handled);
  scene.defer(2);
  REQUIRE(raise(SIGWINCH) == 0 && raw_install(SIGALRM, nullptr).handler == write_result);
}

CASE(raw_handlers, run_on_the_stack_that_a_raw_call_set, .modes = three_modes) {
  static const stack_t stack{mapped_words(64 * KiB).data(), 0, 64 * KiB};
  result = Scene().defer(1);
  REQUIRE(raw(SYS_sigaltstack, &stack, nullptr) == 0);
  const Handler handler = [](int, siginfo_t*, void*) {
    stack_t now{};
    REQUIRE(raw(SYS_sigaltstack, nullptr, &now) == 0 && now.ss_sp == stack.ss_sp && now.ss_flags == SS_ONSTACK);
    REQUIRE(reinterpret_cast<uintptr_t>(&now) - reinterpret_cast<uintptr_t>(stack.ss_sp) < stack.ss_size);
    write_result(0, nullptr, nullptr);
  };
  const auto require_handled = [&](int signal) {
    raw_install(signal, handler, SA_ONSTACK);
    handled = 0;
    REQUIRE(raw(SYS_tgkill, getpid(), gettid(), signal) == 0 && handled);
  };
  for (const int signal : {SIGUSR1, SIGABRT, SIGSEGV, SIGSYS}) require_handled(signal);
  const long child = raw(SYS_vfork);
  if (child == 0) raw(SYS_exit_group, 0);
  require_success(static_cast<int>(child));
  require_handled(SIGUSR1);
}

CASE(raw_sleeps, are_interrupted_or_restarted, .modes = three_modes) {
  const Scene scene;
  const auto ends = socket_pair(SOCK_STREAM);
  char byte = 0;
  scene.defer(1);
  install(SIGUSR1, note_place);
  interrupt([&] { REQUIRE(raw(SYS_read, ends[0], &byte, 1) == -EINTR); });
  install(SIGUSR1, note_place, SA_RESTART);
  interrupt([&] { REQUIRE(raw(SYS_read, ends[0], &byte, 1) == 1); }, ends[1]);
  interrupt([&] { REQUIRE(raw(SYS_poll, nullptr, 0, -1) == -EINTR); });
  interrupt([&] {
    const RawMask open = every_signal & ~bit_of(SIGUSR1);
    raw_mask(SIG_SETMASK, every_signal);
    REQUIRE(raw(SYS_rt_sigsuspend, &open, sizeof open) == -EINTR && handled && is_blocked(SIGUSR1));
  });
}

CASE(raw_sleeps, may_be_left_by_a_jump, .modes = three_modes) {
  const Scene scene;
  const auto ends = socket_pair(SOCK_STREAM);
  install(SIGUSR1, escape_from_fault, SA_RESTART);
  scene.defer(1);
  interrupt([&] {
    if (sigsetjmp(escape, 1) == 0) REQUIRE(raw(SYS_read, ends[0], scene.words.data(), array_bytes) == 0);
    REQUIRE(writes_raw(scene.defer(2), 2));
    raise_flag(handled);
  });
}

CASE(raw_calls, lose_no_signal_and_no_byte, .modes = three_modes) {
  const Scene scene;
  const ScratchFile file;
  static std::atomic<int> received;
  constexpr int signals = 3000;
  raw_install(
      SIGRTMIN,
      [](int, siginfo_t* info, void*) {
        REQUIRE(info->si_value.sival_int == received++ && raw(SYS_getpid) == getpid());
      },
      SA_RESTART);
  scene.defer(1);
  std::thread sender([target = pthread_self()] {
    for (int number = 0; number < signals; ++number) {
      while (number > received + 3) sched_yield();
      REQUIRE(pthread_sigqueue(target, SIGRTMIN, {.sival_int = number}) == 0);
    }
  });
  for (size_t index = 0; received < signals; index = (index + 4099) % array_words) {
    REQUIRE(raw(SYS_pwrite64, file.descriptor, &scene.words[index], sizeof(Word), 0) == sizeof(Word));
    REQUIRE(file.view[0] == pattern(index, 1));
    sched_yield();
  }
  sender.join();
}

CASE(raw_threads, that_are_new_are_trapped, .modes = three_modes) {
  const Scene scene;
  for (Word seed = 1; seed < 3; ++seed) {
    scene.defer(seed);
    std::thread([&] { REQUIRE(writes_raw(scene.words, seed)); }).join();
    change_mask(SIG_BLOCK, all_signals());
  }
}

CASE(raw_threads, that_libc_starts_are_trapped, .modes = three_modes) {
  const ScratchFile file;
  char byte = 0;
  aiocb request{};
  request.aio_fildes = file.descriptor, request.aio_buf = &byte, request.aio_nbytes = 1;
  request.aio_sigevent.sigev_notify = SIGEV_THREAD;
  request.aio_sigevent.sigev_notify_function = [](sigval) { write_result(0, nullptr, nullptr); };
  result = Scene().defer(1);
  REQUIRE(aio_read(&request) == 0 && await_flag(handled));
}

CASE(raw_threads, that_are_older_are_trapped_and_notice_nothing) {
  const auto ends = socket_pair(SOCK_STREAM);
  const int poller = epoll_create1(0);
  epoll_event event{EPOLLIN, {}};
  REQUIRE(epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event) == 0);
  constexpr int count = 6;
  std::atomic<bool> go = false;
  std::array<Words, count> arrays;
  std::array<int, count> ids{};
  std::vector<std::thread> threads;
  const auto start = [&](auto wait) {
    threads.emplace_back([&, wait, index = threads.size()] {
      if (index % 2) change_mask(SIG_BLOCK, all_signals());
      announce_thread(ids[index]);
      wait();
      REQUIRE(writes_raw(arrays[index], index) && is_blocked(SIGSYS) == index % 2);
    });
    await_flag(ids[threads.size() - 1]);
  };
  const auto spin = [&] {
    while (!go) {
    }
  };
  // That publisher interrupts them itself.
  const auto until_readable = [&](auto wait) {
    return [&, wait] {
      while (wait() != 1) REQUIRE(current_mode().is(mode::lazy_stop));
    };
  };
  start(spin);
  start(until_readable([&] {
    pollfd one{ends[0], POLLIN, 0};
    return poll(&one, 1, -1);
  }));
  start(until_readable([&] {
    epoll_event one{};
    return epoll_wait(poller, &one, 1, -1);
  }));
  start(until_readable([&] {
    pollfd one{ends[0], POLLIN, 0};
    return raw(SYS_poll, &one, 1, 50'000);
  }));
  start(until_readable([&] {
    char byte = 0;
    return raw(SYS_recvfrom, ends[0], &byte, 1, MSG_PEEK, 0, 0);
  }));
  start([&] {
    while (!go) REQUIRE(usleep(200) == 0 || current_mode().is(mode::lazy_stop));
  });
  const Scene scene;
  for (Word index = 0; index < count; ++index) arrays[index] = scene.produce(heap_words(array_bytes), index);
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, count);
  go = true;
  REQUIRE(write(ends[1], "x", 1) == 1);
  for (std::thread& thread : threads) thread.join();
}

// The test's timeout ends a wait that is in vain.
static void await_laziness(const Scene& scene) {
  await([&] { return scene.produce(scene.words, 9), !under_lazy_policy() || Counters::now().deferred > 0; });
  REQUIRE(writes_raw(scene.words, 9));
}

CASE(raw_threads, that_no_signal_reaches_hold_protection_off, .modes = mode::plain | mode::lazy_remap,
     .says = "blocks every signal") {
  int blocked = 0, go = 0;
  std::thread thread([&] {
    raw_mask(SIG_SETMASK, every_signal);
    raise_flag(blocked);
    await_flag(go);
    REQUIRE(writes_raw(result, 1));
  });
  await_flag(blocked);
  const Scene scene;
  result = scene.produce(scene.words, 1);
  REQUIRE_THAT(Counters::now().deferred, ==, 0);
  raise_flag(go);
  thread.join();
  await_laziness(scene);
}

CASE(raw_threads, in_a_long_write_are_not_cut_short, .modes = mode::plain | mode::lazy_remap) {
  const auto ends = socket_pair(SOCK_STREAM);
  const Words sent = fill(heap_words(array_bytes), 5), received = heap_words(array_bytes);
  int writer = 0;
  std::thread thread([&] {
    announce_thread(writer);
    REQUIRE(raw(SYS_write, ends[0], sent.data(), array_bytes) == array_bytes);
  });
  await_sleep(await_flag(writer));
  const Scene scene;
  REQUIRE(holds(scene.produce(scene.words, 1), 1));
  REQUIRE(recv(ends[1], received.data(), array_bytes, MSG_WAITALL) == array_bytes && holds(received, 5));
  thread.join();
  await_laziness(scene);
}
