#include "os/world.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <thread>

#include "os/process.h"
#include "os/tasks.h"
#include "os/thread.h"
#include "signals/postpone.h"

namespace gpuvm::os {
namespace {

// Threads whose every step changes `steps`.
class World : public testing::Test {
 protected:
  World() {
    struct sigaction action {};
    action.sa_sigaction = [](int, siginfo_t* info, void*) {
      if (!stop_if_asked(*info)) abort();
    };
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigfillset(&action.sa_mask);
    sigaction(SIGSEGV, &action, nullptr);
  }

  ~World() override {
    over = true;
    for (std::thread& thread : threads) thread.join();
  }

  template <class Step>
  void repeat(Step step) {
    threads.emplace_back([this, step] {
      while (!over) step();
    });
  }

  bool stands_still_for(unsigned microseconds) {
    const StoppedWorld stopped;
    const uint64_t before = steps;
    if (microseconds) usleep(microseconds);
    return stopped.holds() && steps == before;
  }

  std::atomic<bool> over = false;
  std::atomic<uint64_t> steps = 0;
  std::vector<std::thread> threads;
};

// A thread that took another's wake-up would run on in the next round, and the other would never end.
TEST_F(World, rapid_rounds_resume_each_thread_by_name) {
  for (unsigned thread = 0; thread < 12; ++thread) repeat([this] { ++steps, usleep(100); });
  for (unsigned round = 0; round < 3000; ++round) ASSERT_TRUE(stands_still_for(round % 8 ? 0 : 200)) << round;
}

TEST_F(World, two_threads_may_stop_it_at_once) {
  repeat([this] { ++steps, usleep(50); });
  repeat([this] { EXPECT_TRUE(stands_still_for(20)), ++steps, usleep(50); });
  for (unsigned round = 0; round < 500; ++round) ASSERT_TRUE(stands_still_for(20)) << round;
}

TEST_F(World, threads_that_are_born_and_end_are_stopped_too) {
  for (unsigned thread = 0; thread < 3; ++thread) repeat([this] { std::thread([this] { ++steps; }).join(); });
  for (unsigned round = 0; round < 500; ++round, usleep(100)) ASSERT_TRUE(stands_still_for(200)) << round;
}

// libc blocks every signal while it starts a thread, and the new thread inherits no request to stop.
TEST_F(World, waits_for_a_thread_that_is_about_to_start_another) {
  std::atomic<bool> blocked = false;
  threads.emplace_back([&] {
    const SignalSet before = change_mask(SIG_SETMASK, ~SignalSet{0});
    blocked = true;
    for (const uint64_t start = now_ns(); now_ns() - start < 20'000'000;) yield();
    std::thread born([&] { change_mask(SIG_SETMASK, before), usleep(50'000), ++steps; });
    change_mask(SIG_SETMASK, before);
    born.join();
  });
  while (!blocked) yield();
  EXPECT_TRUE(stands_still_for(300'000));
}

TEST_F(World, does_not_wait_for_a_thread_that_blocks_the_signal_permanently) {
  repeat([] { change_mask(SIG_BLOCK, ~SignalSet{0}), usleep(1000); });
  repeat([] { change_mask(SIG_BLOCK, signal_bit(SIGSEGV)), yield(); });
  for (unsigned round = 0; round < 20; ++round) EXPECT_TRUE(stands_still_for(0));
}

// That starts the timer of reminders, if there is an array.
void put_a_signal_off() {
  siginfo_t record{};
  record.si_signo = SIGURG;
  ucontext_t context{};
  EXPECT_TRUE(postpone::put_off(record, {}, context));
}

// Linux drops the pending signal of a timer that is deleted, and a request may have become one with it.
TEST_F(World, stops_a_thread_whose_reminder_was_pending) {
  std::atomic<bool> is_pending = false, is_stopped = false;
  ++array_count;
  threads.emplace_back([&] {
    const HandlersPostponed postponed;
    const SignalSet before = change_mask(SIG_BLOCK, ~signal_bit(libc_signal));
    put_a_signal_off();
    for (sigset_t pending; sigpending(&pending), !sigismember(&pending, SIGSEGV);) yield();
    is_pending = true;
    while (!is_stopped) yield();
    postpone::send_again();
    change_mask(SIG_SETMASK, before);
    ++steps;
  });
  while (!is_pending) yield();
  {
    const StoppedWorld stopped;
    is_stopped = true;
    usleep(100'000);
    EXPECT_TRUE(stopped.holds() && steps == 0);
  }
  while (steps == 0) yield();
  --array_count;
}

TEST_F(World, a_deleted_reminder_swallows_no_later_request) {
  ++array_count;
  const HandlersPostponed postponed;
  const SignalSet segv = signal_bit(SIGSEGV), before = change_mask(SIG_BLOCK, ~signal_bit(libc_signal));
  raise(SIGSEGV);
  put_a_signal_off();
  usleep(20'000);  // the reminder queues behind it
  postpone::send_again();
  constexpr timespec no_wait{};
  EXPECT_EQ(sys(SYS_rt_sigtimedwait, &segv, nullptr, &no_wait, sizeof segv), SIGSEGV);
  raise(SIGSEGV);
  EXPECT_EQ(sys(SYS_rt_sigtimedwait, &segv, nullptr, &no_wait, sizeof segv), SIGSEGV);
  change_mask(SIG_SETMASK, before);
  --array_count;
}

TEST_F(World, asks_again_if_a_request_is_lost) {
  std::atomic<pid_t> taker = 0;
  threads.emplace_back([&] {
    const SignalSet segv = signal_bit(SIGSEGV);
    change_mask(SIG_BLOCK, segv);
    taker = thread_id();
    EXPECT_EQ(sys(SYS_rt_sigtimedwait, &segv, nullptr, nullptr, sizeof segv), SIGSEGV);
    change_mask(SIG_UNBLOCK, segv);
    while (!over) yield();
  });
  while (!taker || task_state(taker).blocks_segv) yield();
  EXPECT_TRUE(stands_still_for(0));
}

TEST_F(World, leaves_exempt_threads_running) {
  std::atomic<pid_t> exempt = 0;
  repeat([this, &exempt] { steps++ ? yield() : void(exempt = thread_id()); });
  while (!exempt) yield();
  never_stop(exempt);
  const StoppedWorld stopped;
  for (const uint64_t before = steps; steps == before;) yield();
  EXPECT_TRUE(stopped.holds());
}

}  // namespace
}  // namespace gpuvm::os
