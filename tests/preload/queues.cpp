// Commands in flight: chains, several queues, out-of-order queues and user events.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "preload/threads.h"
#include "support/harness/scene.h"

using namespace support;

constexpr size_t small_words = words_in(8 * KiB);

CASE(pending_io, download_feeds_an_upload) {
  const Scene scene;
  cl_mem copy = scene.buffer(array_bytes);
  scene.stall();
  scene.fill(scene.data, 1);
  REQUIRE_MOVES_AT_MOST(2 * edge_bytes, scene.start_download(scene.words, scene.data),
                        wait_for(scene.start_upload(copy, scene.words)));
  REQUIRE(scene.holds(copy, 1) && holds(scene.words, 1));
}

CASE(pending_io, upload_is_followed_by_a_download_of_something_else) {
  const Scene scene;
  cl_mem copy = scene.buffer(array_bytes);
  fill(scene.words, 1);
  scene.fill(scene.data, 2);
  scene.stall();
  scene.start_upload(copy, scene.words);
  wait_for(scene.start_download(scene.words, scene.data));
  REQUIRE_IF_LAZY(Counters::now().downloaded, <=, edge_bytes);
  REQUIRE(scene.holds(copy, 1) && holds(scene.words, 2));
}

CASE(pending_io, small_download_then_large_upload) {
  const Scene scene;
  cl_mem small = scene.buffer(small_words * sizeof(Word));
  const Words window = scene.share(1).subspan(middle, small_words);
  scene.fill(small, 2);
  scene.stall();
  scene.start_download(window, small);
  wait_for(scene.start_upload(scene.data, scene.words));
  REQUIRE(holds(window, 2) && scene.equals(scene.data, scene.words));
}

CASE(pending_io, small_download_then_large_download) {
  const Scene scene;
  scene.fill(scene.data, 1);
  scene.stall();
  scene.start_download(scene.words.subspan(middle, small_words), scene.data);
  wait_for(scene.start_download(scene.words, scene.data));
  REQUIRE(scene.uploads_as(1) && holds(scene.words, 1));
  REQUIRE(holds(scene.defer(2), 2));
}

CASE(pending_io, small_upload_then_large_download, .environment = one_thread) {
  const Scene scene;
  cl_mem small = scene.buffer(small_words * sizeof(Word));
  fill(scene.words, 1);
  scene.fill(scene.data, 2);
  scene.stall();
  scene.start_upload(small, scene.words.first(small_words));
  wait_for(scene.start_download(scene.words, scene.data));
  REQUIRE(scene.holds(small, 1) && holds(scene.words, 2));
  REQUIRE(holds(scene.defer(3), 3));
}

static bool small_upload_follows_a_download(const Scene& scene, Words words) {
  cl_mem small = scene.buffer(small_words * sizeof(Word));
  scene.stall();
  scene.fill(scene.data, 2);
  scene.start_download(words, scene.data);
  wait_for(scene.start_upload(small, words.first(small_words)));
  return scene.holds(small, 2);
}

// What is not deferred can only be as right as the driver, which alone handles a shared mapping.
CASE(pending_io, large_download_then_small_upload) {
  const Scene scene;
  void* shared = mmap(nullptr, array_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(shared != MAP_FAILED);
  scene.defer(1);
  if (!Counters::now().deferred &&
      !small_upload_follows_a_download(scene, {static_cast<Word*>(shared), array_words}))
    skip("the driver reads a small upload's bytes before its turn");
  REQUIRE(small_upload_follows_a_download(scene, scene.words));
}

CASE(pending_io, array_is_freed_after_its_upload) {
  const Scene scene;
  cl_mem copy = scene.buffer(array_bytes);
  scene.defer(1);
  scene.stall();
  wait_for(scene.start_upload(copy, scene.words));
  free(scene.words.data());
  const Words next = scene.produce(heap_words(array_bytes), 2);
  REQUIRE(scene.holds(copy, 1) && holds(next, 2));
}

CASE(pending_io, completion_is_learnt_by_polling) {
  const Scene scene;
  scene.defer(1);
  scene.stall();
  scene.fill(scene.data, 2);
  cl_event done = scene.start_download(scene.words, scene.data);
  while (info<cl_int>(clGetEventInfo, done, CL_EVENT_COMMAND_EXECUTION_STATUS) > CL_COMPLETE) continue;
  REQUIRE(scene.words.back() == pattern(array_words - 1, 2) && holds(scene.words, 2));
}

CASE(queues, array_is_relayed_round_a_ring) {
  const Scene first;
  const Scene ring[] = {first, Scene(first.with_new_queue()), Scene(first.with_new_queue())};
  first.defer(1);
  cl_event last = first.stall();
  for (unsigned step = 0; step < 12; ++step) {
    const Scene& scene = ring[step % 3];
    scene.start_upload(scene.data, first.words, {last});
    scene.stir(scene.data);
    last = scene.start_download(first.words, scene.data);
  }
  wait_for(last);
  REQUIRE_IF_LAZY(Counters::now().moved(), <=, 25 * edge_bytes);
  REQUIRE(holds(first.words, 1, 12));
}

// The upload may not look at the array before the event that it waits for.
CASE(queues, upload_waits_for_a_small_download_on_another_queue) {
  const Scene scene, other(scene.with_new_queue());
  const Words window = scene.share(1).subspan(middle, small_words);
  other.fill(other.data, 2);
  other.stall();
  wait_for(scene.start_upload(scene.data, scene.words, {other.start_download(window, other.data)}));
  REQUIRE(holds(window, 2) && scene.equals(scene.data, scene.words));
}

CASE(queues, two_read_one_array_before_it_is_overwritten) {
  const Scene scene, slow(scene.with_new_queue());
  scene.defer(1);
  slow.stall();
  cl_event slow_read = slow.start_upload(slow.data, scene.words);
  scene.start_upload(scene.data, scene.words);
  scene.stir(scene.data);
  wait_for(scene.start_download(scene.words, scene.data, {slow_read}));
  REQUIRE(slow.holds(slow.data, 1) && holds(scene.words, 1, 1));
}

CASE(queues, result_outlives_its_queue) {
  const Scene scene;
  scene.defer(1);
  REQUIRE_CL(clReleaseCommandQueue(scene.queue));
  REQUIRE(holds(scene.words, 1));
}

static void chain_out_of_order(unsigned chains) {
  const Scene scene(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  constexpr unsigned steps = 10;
  const size_t part = array_words / chains;
  fill(scene.words, 1);
  for (unsigned chain = 0; chain < chains; ++chain) {
    const Words words = scene.words.subspan(chain * part, part);
    cl_mem buffer = scene.buffer(words.size_bytes());
    cl_event last = scene.stall();
    for (unsigned step = 0; step < steps; ++step)
      last = scene.start_download(words, buffer,
                                  {scene.start_stir(buffer, {scene.start_upload(buffer, words, {last})})});
  }
  scene.finish();
  REQUIRE_IF_LAZY(Counters::now().moved(), <=, 2 * array_bytes);
  REQUIRE(holds(scene.words, 1, steps));
}

CASE(queues, out_of_order_chain) { chain_out_of_order(1); }
CASE(queues, out_of_order_chains_on_neighbouring_arrays) { chain_out_of_order(4); }

CASE(queues, out_of_order_with_barriers) {
  const Scene scene(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  const auto barrier = [&] { REQUIRE_CL(clEnqueueBarrierWithWaitList(scene.queue, 0, nullptr, nullptr)); };
  scene.defer(1);
  scene.stall();
  for (unsigned step = 0; step < 5; ++step) {
    barrier();
    scene.upload(scene.data, scene.words, CL_FALSE);
    barrier();
    scene.stir(scene.data);
    barrier();
    scene.download(scene.words, scene.data, CL_FALSE);
  }
  scene.finish();
  REQUIRE_IF_LAZY(Counters::now().moved(), <=, 11 * edge_bytes);
  REQUIRE(holds(scene.words, 1, 5));
}

static cl_event new_gate(const Scene& scene) { return create(clCreateUserEvent, scene.context); }
static void open_gate(cl_event gate) { REQUIRE_CL(clSetUserEventStatus(gate, CL_COMPLETE)); }

CASE(user_events, array_is_written_before_its_upload_may_start) {
  const Scene scene;
  scene.share(1);
  cl_event gate = new_gate(scene);
  scene.start_upload(scene.data, scene.words, {gate});
  fill(scene.words, 2);
  open_gate(gate);
  REQUIRE(scene.holds(scene.data, 2));
}

CASE(user_events, old_result_is_read_before_the_next_download_may_start) {
  const Scene scene;
  scene.defer(1);
  cl_event gate = new_gate(scene);
  scene.start_stir(scene.data, {gate});
  cl_event done = scene.start_download(scene.words, scene.data);
  REQUIRE(holds(scene.words, 1));
  open_gate(gate);
  wait_for(done);
  REQUIRE(holds(scene.words, 1, 1));
}

CASE(user_events, fault_does_not_wait_for_later_work) {
  const Scene scene;
  scene.defer(1);
  cl_event gate = new_gate(scene);
  scene.start_stir(scene.data, {gate});
  REQUIRE(holds(scene.words, 1));
  open_gate(gate);
  REQUIRE(scene.holds(scene.data, 1, 1));
}

CASE(user_events, buffer_is_created_while_the_queue_is_held) {
  const Scene scene;
  scene.defer(1);
  cl_event gate = new_gate(scene);
  scene.start_stir(scene.data, {gate});
  cl_mem copy = scene.buffer(array_bytes, CL_MEM_COPY_HOST_PTR, scene.words.data());
  open_gate(gate);
  REQUIRE(scene.holds(copy, 1));
}

CASE(user_events, deferral_resumes_once_all_are_set) {
  const Scene scene;
  cl_event first = new_gate(scene), second = new_gate(scene);
  scene.fill(scene.data, 1);
  scene.start_download(scene.words, scene.data, {first, second});
  open_gate(second);
  open_gate(first);
  scene.finish();
  REQUIRE(holds(scene.words, 1) && holds(scene.defer(2), 2));
}

CASE(user_events, deferral_resumes_if_one_is_dropped_unused) {
  const Scene scene;
  cl_event unused = new_gate(scene);
  scene.start_stir(scene.data, {scene.start_stir(scene.data)});
  REQUIRE_CL(clReleaseEvent(unused));
  REQUIRE(holds(scene.defer(1), 1));
}

// The exit would wait for the download for ever, had it been deferred.
CASE(user_events, one_that_is_dropped_may_hold_a_queue_permanently) {
  const Scene scene;
  REQUIRE(holds(scene.defer(1), 1));
  const Counters before = Counters::now();
  cl_event gate = new_gate(scene);
  scene.start_stir(scene.data, {gate});
  REQUIRE_CL(clReleaseEvent(gate));
  scene.start_download(scene.words, scene.data);
  REQUIRE_THAT(before.since().deferred, ==, 0);
}

CASE(user_events, no_eviction_waits_for_one, .environment = "GPUVM_DEVICE_BUDGET=5M") {
  const Scene scene, other(scene.with_new_queue());
  scene.defer(1);
  cl_event gate = new_gate(scene);
  scene.start_upload(scene.data, scene.words, {gate});
  REQUIRE(holds(other.produce(other.words, 2), 2));
  open_gate(gate);
  REQUIRE(scene.holds(scene.data, 1) && holds(scene.words, 1));
}

// Releasing a queue makes gpuvm look for the end of its small transfers.
CASE(pending_io, a_small_download_outlasts_a_later_command_that_is_cancelled, .modes = ~mode::auto_gpu) {
  const Scene scene;
  const Scene other(scene.with_new_queue());
  fill(scene.words, 1);
  other.fill(other.data, 2);
  for (int stalls = 0; stalls < 8; ++stalls) other.stall();
  cl_event landed = other.start_download(scene.words.subspan(middle, small_words), other.data);
  cl_event gate = create(clCreateUserEvent, scene.context);
  other.start_stir(other.data, {gate});
  REQUIRE_CL(clRetainCommandQueue(other.queue));
  REQUIRE_CL(clReleaseCommandQueue(other.queue));
  REQUIRE_CL(clSetUserEventStatus(gate, -1));
  wait_for(scene.start_upload(scene.data, scene.words, {landed}));
  REQUIRE(holds(scene.words.subspan(middle, small_words), 2) && scene.equals(scene.data, scene.words));
  REQUIRE_IF_LAZY(Counters::now().uploaded, ==, array_bytes);
}

// Each transfer is one step of the queue, so it shows or leaves one value in every word, edges included.
CASE(shared_queues, do_not_tear_transfers, .modes = ~mode::auto_gpu) {
  const Scene scene;
  const Words words = scene.words.first(words_in(256 * KiB)), seen = heap_words(words.size_bytes());
  std::atomic<bool> done = false;
  constexpr Word rounds = 100;
  on_threads<2>([&](unsigned index) {
    if (index == 0) {
      for (Word value = 0; !done; ++value) {
        REQUIRE_CL(clEnqueueFillBuffer(scene.queue, scene.data, &value, sizeof value, 0, words.size_bytes(), 0,
                                       nullptr, nullptr));
        scene.finish();
      }
      return;
    }
    for (Word round = 0; round < rounds; ++round) {
      std::ranges::fill(words, ~round);
      scene.upload(scene.data, words);
      scene.download(seen, scene.data);
      REQUIRE_THAT(std::ranges::count(seen, seen[0]), ==, seen.size());
    }
    done = true;
  });
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 2 * rounds);
}

CASE(shared_queues, leave_the_thread_open_to_cancellation) {
  const Scene scene;
  scene.share(1);
  REQUIRE(holds(scene.defer(2), 2));
  int state = PTHREAD_CANCEL_DISABLE;
  pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state);
  REQUIRE_THAT(state, ==, PTHREAD_CANCEL_ENABLE);
}

// As a collector does, while the thread is in the process's first transfer.
CASE(shared_queues, stay_open_while_a_handler_stops_a_thread, .modes = mode::lazy) {
  static std::atomic<bool> suspended, resumed;
  static std::atomic<pthread_t> downloader;
  const Scene scene;
  signal(SIGUSR1, [](int) {
    for (suspended = true; !resumed;) usleep(1000);
  });
  scene.fill(scene.data, 1);
  for (int stalls = 0; stalls < 8; ++stalls) scene.stall();
  on_threads<2>([&](unsigned index) {
    if (index == 0) {
      downloader = pthread_self();
      scene.download(scene.words, scene.data);
      while (!resumed) usleep(1000);
      return;
    }
    while (!Counters::now().deferred) usleep(1000);
    REQUIRE_THAT(pthread_kill(downloader, SIGUSR1), ==, 0);
    while (!suspended) usleep(1000);
    scene.stir(scene.data);
    resumed = true;
  });
  REQUIRE_THAT(Counters::now().moved(), <=, edge_bytes);
  REQUIRE(holds(scene.words, 1) && scene.holds(scene.data, 1, 1));
}
