// How the host touches a result: stray words, scans, and threads that race.
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "preload/threads.h"
#include "support/harness/scene.h"

using namespace support;

constexpr size_t large_bytes = 32 * MiB, large_words = words_in(large_bytes), page_words = words_in(page_bytes);

static Scene large_scene() {
  Scene scene;
  scene.data = scene.buffer(large_bytes);
  scene.words = heap_words(large_bytes);
  return scene;
}

// A scan is fetched once, in pieces far larger than those of a stray touch.
template <class Scan>
static void streams(Scan scan, size_t most_faults = large_bytes / (512 * KiB)) {
  scan(large_scene().defer(1));
  REQUIRE_IF_LAZY(Counters::now().downloaded, <=, large_bytes);
  REQUIRE_IF_LAZY(Counters::now().faults, <=, most_faults);
}

static void read_every(size_t stride, ConstWords words) {
  for (size_t index = 0; index < words.size(); index += stride) REQUIRE(words[index] == pattern(index, 1));
}

CASE(scans, forward) {
  streams([](Words words) { read_every(1, words); });
}

CASE(scans, strided) {
  streams([](Words words) { read_every(5 * page_words + 1, words); });
}

CASE(scans, backward) {
  streams([](Words words) {
    for (size_t index = large_words; index-- > 0;) REQUIRE(words[index] == pattern(index, 1));
  });
}

CASE(scans, rewriting) {
  streams(
      [](Words words) {
        for (Word& word : words) word = stirred(word);
        REQUIRE(holds(words, 1, 1));
      },
      large_bytes / (256 * KiB));
}

CASE(scans, by_memcpy) {
  streams([](Words words) {
    const Words copy = heap_words(large_bytes);
    memcpy(copy.data(), words.data(), large_bytes);
    REQUIRE(holds(copy, 1));
  });
}

CASE(scans, a_quarter_for_each_thread) {
  constexpr size_t quarter = large_words / 4;
  streams(
      [](Words words) {
        on_threads<4>([&](unsigned index) {
          REQUIRE(holds(words.subspan(index * quarter, quarter), 1, 0, index * quarter));
        });
      },
      large_bytes / (256 * KiB));
}

CASE(scans, by_one_thread_keep_few_workers, .modes = mode::lazy_remap) {
  const Scene scene = large_scene();
  const auto threads = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); };
  ptrdiff_t at_first = 0;
  for (int round = 0; round < 6; ++round) {
    scene.defer(1);
    if (round == 0) at_first = threads();
    read_every(16 * page_words, scene.words);
    REQUIRE_THAT(threads(), <=, at_first + 8);
  }
}

CASE(scans, writing_over_an_uploaded_array) {
  const Scene scene = large_scene();
  fill(scene.share(1), 2);
  REQUIRE_IF_LAZY(Counters::now().faults, <=, large_bytes / (512 * KiB));
  REQUIRE(scene.uploads_as(2));
}

CASE(touches, stray_reads_fetch_little) {
  const Words words = large_scene().defer(1);
  for (const size_t part : {7, 2, 13, 5, 11}) {
    const size_t index = large_words / 16 * part;
    REQUIRE_MOVES_AT_MOST(256 * KiB, REQUIRE(words[index] == pattern(index, 1)));
  }
  REQUIRE_IF_LAZY(Counters::now().faults, ==, 5);
}

CASE(touches, stray_write_keeps_the_rest_of_its_page) {
  const Scene scene = large_scene();
  scene.defer(1);
  REQUIRE_MOVES_AT_MOST(512 * KiB, scene.words[middle] = 42, scene.upload(scene.data, scene.words));
  REQUIRE(holds(scene.words.first(middle), 1) && holds(scene.words.subspan(middle + 1), 1, 0, middle + 1));
  REQUIRE(scene.words[middle] == 42 && scene.equals(scene.data, scene.words));
}

CASE(touches, one_access_spans_two_pages) {
  Scene scene;
  scene.words = mapped_words(array_bytes);
  uint64_t pair = 0;
  memcpy(&pair, &scene.defer(1)[middle - 1], sizeof pair);
  REQUIRE(pair == (uint64_t{pattern(middle, 1)} << 32 | pattern(middle - 1, 1)));
}

CASE(touches, one_copy_spans_two_results) {
  const Scene scene;
  const Words other = scene.produce(heap_words(array_bytes), 2);
  memcpy(scene.defer(1).data(), other.data(), array_bytes);
  REQUIRE(scene.uploads_as(2));
}

class Turns {
 public:
  explicit Turns(unsigned threads) { pthread_barrier_init(&barrier_, nullptr, threads); }
  void meet() { pthread_barrier_wait(&barrier_); }

 private:
  pthread_barrier_t barrier_{};
};

CASE(threads, readers_never_see_a_page_half_filled) {
  const Scene scene;
  Turns turns(6);
  on_threads<6>([&](unsigned thread) {
    for (Word round = 0; round < 20; ++round) {
      if (thread == 0) scene.defer(round);
      turns.meet();
      // The last word of a page is the last to be filled. Half of the threads go each way.
      for (size_t page = 1; page <= array_words / page_words; ++page) {
        const size_t index = (thread % 2 ? page * page_words : array_words - (page - 1) * page_words) - 5;
        REQUIRE(scene.words[index] == pattern(index, round));
      }
      turns.meet();
    }
  });
}

CASE(threads, writers_to_the_same_pages_lose_nothing) {
  const Scene scene;
  Turns turns(4);
  on_threads<4>([&](unsigned thread) {
    for (Word round = 0; round < 10; ++round) {
      if (thread == 0) scene.defer(round);
      turns.meet();
      for (size_t index = thread; index < array_words; index += 4)
        scene.words[index] = stirred(scene.words[index]);
      turns.meet();
      if (thread == 0) REQUIRE(scene.uploads_as(round, 1));
    }
  });
}

CASE(threads, reader_goes_on_during_uploads) {
  const Scene scene;
  std::atomic<bool> done = false;
  scene.defer(1);
  on_threads<2>([&](unsigned thread) {
    if (thread == 0) {
      for (int round = 0; round < 10; ++round) REQUIRE(scene.uploads_as(1));
      done = true;
    }
    while (!done) REQUIRE(holds(scene.words, 1));
  });
}

CASE(threads, neighbour_is_written_during_transfers) {
  Scene scene;
  const Words memory = heap_words(array_bytes + 2 * sizeof(Word));
  scene.words = memory.subspan(1, array_words);
  std::atomic_ref before(memory.front() = 0), after(memory.back() = 0);
  std::atomic<bool> done = false;
  on_threads<2>([&](unsigned thread) {
    if (thread == 0) {
      for (Word round = 0; round < 10; ++round) REQUIRE(holds(scene.defer(round), round));
      done = true;
    }
    for (Word count = 0; !done; ++count) REQUIRE(before++ == count && after++ == count);
  });
}

static void pipelines() {
  const Device shared = Device::open();
  const Scene scenes[] = {Scene(shared), Scene(shared.with_new_queue()), Scene(shared.with_new_queue()),
                          Scene()};
  on_threads<4>([&](unsigned thread) {
    const Scene& scene = scenes[thread];
    fill(scene.words, thread);
    for (unsigned step = 1; step <= 12; ++step) {
      scene.upload(scene.data, scene.words, step % 2);
      scene.stir(scene.data);
      scene.download(scene.words, scene.data);
      REQUIRE(scene.words[middle] == stirred(pattern(middle, thread), step));
    }
    REQUIRE(holds(scene.words, thread, 12));
  });
  REQUIRE_IF_LAZY(Counters::now().downloads_avoided, >=, 4 * array_bytes);
}

CASE(threads, each_runs_its_own_loop) { pipelines(); }
CASE(threads, each_evicts_the_others, .environment = "GPUVM_DEVICE_BUDGET=10M") { pipelines(); }

CASE(threads, are_born_and_end_during_faults) {
  const Scene scene;
  std::atomic<bool> done = false;
  on_threads<2>([&](unsigned thread) {
    if (thread == 0) {
      for (Word round = 0; round < 15; ++round) {
        scene.defer(round);
        on_threads<2>([&](unsigned) { REQUIRE(holds(scene.words, round)); });
      }
      done = true;
    }
    while (!done) on_threads<3>([](unsigned index) { free(fill(heap_words(200 * KiB), index).data()); });
  });
}

CASE(threads, result_outlives_the_thread_that_asked_for_it) {
  Words words;
  on_threads<1>([&](unsigned) { words = Scene().defer(1); });
  REQUIRE(holds(words, 1));
}

CASE(threads, destructor_of_a_thread_reads_a_result) {
  static const Scene scene;
  static int checked;
  pthread_key_t key = 0;
  pthread_key_create(&key, [](void*) {
    REQUIRE(holds(scene.words, 1));
    raise_flag(checked);
  });
  on_threads<1>([&](unsigned) { pthread_setspecific(key, scene.defer(1).data()); });
  REQUIRE(checked);
}

CASE(scans, interrupt_no_system_call_of_the_scanning_thread) {
  const ConstWords words = Scene().defer(1);
  for (size_t index = 0; index < words.size(); index += words_in(64 * KiB))
    REQUIRE(words[index] == pattern(index, 1) && usleep(500) == 0);
}
