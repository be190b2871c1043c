// Readers that meet no fault: files in /proc, other processes, drivers, and Linux's own handling of locks.
#include <fcntl.h>
#include <net/if.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include <cerrno>
#include <fstream>
#include <string>
#include <thread>

#include "guard/fixtures.h"

using namespace support;

namespace {

constexpr Modes two_modes = mode::plain | mode::lazy_remap | mode::auto_gpu;

bool shows(int memory, Words words, Word seed) {
  Word word = 0;
  return pread(memory, &word, sizeof word, reinterpret_cast<off_t>(&words[middle])) == sizeof word &&
         word == pattern(middle, seed);
}

bool is_listed_as_writable(std::istream& maps, const void* pointer) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  for (std::string line; std::getline(maps, line);) {
    char* rest = nullptr;
    if (strtoul(line.c_str(), &rest, 16) <= address && *rest == '-' && address < strtoul(rest + 1, &rest, 16))
      return rest[1] == 'r' && rest[2] == 'w';
  }
  return false;
}

// The array goes to the device and back unchanged while a thread sleeps on a word in it.
template <class Wait, class Wake>
void restart_after_a_round_trip(const Scene& scene, Wait wait, Wake wake) {
  static int handled;
  const Handler note = [](int, siginfo_t*, void*) { raise_flag(handled); };
  install(SIGURG, note, SA_RESTART);
  int waiter = handled = 0;
  std::thread thread([&] {
    announce_thread(waiter);
    wait();
  });
  await_sleep(await_flag(waiter));
  scene.upload(scene.data, scene.words);
  scene.download(scene.words, scene.data);
  pthread_kill(thread.native_handle(), SIGURG);
  await_flag(handled);
  await_sleep(waiter);
  wake();
  thread.join();
}

}  // namespace

CASE(proc, memory_shows_the_result_by_any_path, .modes = two_modes) {
  const Scene scene;
  const int folder = open("/proc/self", O_PATH);
  const std::string process = std::to_string(getpid());
  Word seed = 0;
  for (const std::string& path : {"/proc/" + process + "/mem", "task/" + process + "/mem", std::string("mem"),
                                  std::string("/proc/thread-self/mem"), std::string("/dev/fd/../mem")}) {
    scene.defer(++seed);
    const int memory = openat(folder, path.c_str(), O_RDONLY);
    REQUIRE(shows(memory, scene.words, seed) && close(memory) == 0);
  }
}

CASE(proc, memory_that_was_opened_first_shows_later_results, .modes = two_modes) {
  const int first = open("/proc/self/mem", O_RDWR), memory = dup(first);
  close(first);
  const Scene scene;
  REQUIRE(shows(memory, scene.produce(scene.words, 1), 1));
  scene.upload(scene.data, scene.words);
  const Word changed = 7;
  REQUIRE(pwrite(memory, &changed, sizeof changed, reinterpret_cast<off_t>(&scene.words[middle])) > 0);
  scene.upload(scene.data, scene.words);
  REQUIRE(scene.words[middle] == changed && scene.equals(scene.data, scene.words));
  close(memory);
  REQUIRE(holds(scene.defer(2), 2));
}

CASE(proc, maps_list_the_array, .modes = two_modes) {
  const Scene scene;
  for (const char* path : {"/proc/self/maps", "/proc/self/smaps"}) {
    scene.defer(1);
    std::ifstream maps(path);
    REQUIRE(is_listed_as_writable(maps, &scene.words[middle]));
    scene.produce(scene.words, 2);
    REQUIRE(is_listed_as_writable(maps.seekg(0), &scene.words[middle]));
  }
}

CASE(proc, other_files_fetch_nothing, .modes = two_modes) {
  const Scene scene;
  scene.defer(1);
  for (const std::string& path :
       {std::string("/proc/self/status"), "/proc/" + std::to_string(getppid()) + "/maps"})
    REQUIRE_MOVES_AT_MOST(0, close(open(path.c_str(), O_RDONLY)));
  REQUIRE(holds(scene.words, 1));
}

CASE(tracers, are_given_a_plain_process, .modes = two_modes, .says = "lets another process read") {
  const Scene scene;
  scene.defer(1);
  prctl(PR_SET_PTRACER, getppid());
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(holds(scene.words, 1)));
  require_passed_through(scene, 2);
}

CASE(requests, may_point_into_an_array, .modes = two_modes) {
  const Scene scene;
  const int any_socket = socket(AF_INET, SOCK_DGRAM, 0);
  ifconf list{16 * KiB, {}};
  list.ifc_req = inside<ifreq>(scene.defer(1));
  if (any_socket < 0) skip("there are no internet sockets here");
  REQUIRE(ioctl(any_socket, SIOCGIFCONF, &list) == 0);
  if (list.ifc_len == 0) skip("there is no network interface here");
  REQUIRE(if_nametoindex(list.ifc_req->ifr_name) != 0 && scene.words[middle] == pattern(middle, 1));
}

CASE(locks, robust_mutex_in_an_array_outlives_its_owner, .modes = two_modes) {
  const Scene scene;
  auto* mutex = inside<pthread_mutex_t>(scene.share(1));
  pthread_mutexattr_t robust;
  pthread_mutexattr_init(&robust);
  pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  REQUIRE(pthread_mutex_init(mutex, &robust) == 0);
  std::thread([&] {
    REQUIRE(pthread_mutex_lock(mutex) == 0);
    scene.upload(scene.data, scene.words);
  }).join();
  REQUIRE(pthread_mutex_trylock(mutex) == EOWNERDEAD);
}

CASE(locks, semaphore_in_an_array_is_awaited, .modes = two_modes) {
  const Scene scene;
  for (const int shared : {0, 1}) {
    auto* semaphore = inside<sem_t>(scene.defer(1));
    REQUIRE(sem_init(semaphore, shared, 0) == 0);
    restart_after_a_round_trip(
        scene, [&] { REQUIRE(sem_wait(semaphore) == 0); }, [&] { sem_post(semaphore); });
  }
}

CASE(locks, condition_in_an_array_is_awaited, .modes = two_modes) {
  const Scene scene;
  auto* condition = new (inside<void>(scene.defer(1))) pthread_cond_t PTHREAD_COND_INITIALIZER;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  const auto wait = [&] {
    REQUIRE(pthread_mutex_lock(&mutex) == 0 && pthread_cond_wait(condition, &mutex) == 0);
  };
  restart_after_a_round_trip(scene, wait, [&] { pthread_cond_signal(condition); });
}
