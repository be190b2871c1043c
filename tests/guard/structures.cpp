// Small arguments that lie in an array, bad pointers, and what the guards must leave alone.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <ctime>

#include "guard/fixtures.h"

using namespace support;

namespace {

// `call` gets a place on a page with no access, then one on a read-only page, and says whether it was filled.
template <class Object, class Call>
void fills(const Scene& scene, Call call) {
  for (const auto prepare : {&Scene::defer, &Scene::share}) {
    REQUIRE(call(inside<Object>((scene.*prepare)(1))));
    scene.upload(scene.data, scene.words);
    REQUIRE(scene.equals(scene.data, scene.words));
  }
}

bool is_refused(long result) { return result == -1 && errno == EFAULT; }

}  // namespace

#define FILLS(Object, ...) fills<Object>(scene, [&](auto* out) { return __VA_ARGS__; })

CASE(structures, facts_about_files) {
  const Scene scene;
  const ScratchFile file;
  FILLS(struct stat, stat("/", out) == 0 && S_ISDIR(out->st_mode));
  FILLS(struct stat, fstat(file.descriptor, out) == 0 && out->st_size == array_bytes);
  FILLS(struct statx, statx(AT_FDCWD, "/", 0, STATX_TYPE, out) == 0 && S_ISDIR(out->stx_mode));
  FILLS(char, readlink("/proc/self/exe", out, 4096) > 0 && *out == '/');
  FILLS(char, out&& getcwd(out, 4096) && *out == '/');
  FILLS(dirent64, getdents64(open("/", O_RDONLY), out, 8 * KiB) > 0 && out->d_reclen > 0);
  FILLS(int, ioctl(file.descriptor, FIONREAD, out) == 0 && *out == array_bytes);
}

CASE(structures, facts_about_the_process) {
  const Scene scene;
  FILLS(int, pipe(out) == 0 && close(out[0]) == 0 && close(out[1]) == 0);
  FILLS(utsname, uname(out) == 0 && strcmp(out->sysname, "Linux") == 0);
  FILLS(rusage, getrusage(RUSAGE_SELF, out) == 0 && out->ru_maxrss > 0);
  FILLS(cpu_set_t, sched_getaffinity(0, sizeof *out, out) == 0 && CPU_COUNT(out) > 0);
  FILLS(timespec, clock_gettime(CLOCK_PROCESS_CPUTIME_ID, out) == 0 && out->tv_sec < 600);
  FILLS(timespec, clock_gettime(CLOCK_REALTIME, out) == 0 && out->tv_sec > 600);
  FILLS(sigset_t, sigprocmask(SIG_BLOCK, nullptr, out) == 0 && !sigismember(out, SIGSEGV));
}

CASE(structures, sets_of_descriptors) {
  const Scene scene;
  const int writable = socket_pair(SOCK_STREAM)[0], watcher = epoll_create1(0);
  *inside<pollfd>(scene.words, 0) = {writable, POLLOUT, 0};
  auto* set = inside<fd_set>(scene.words, 1);
  FD_ZERO(set);
  FD_SET(writable, set);
  *inside<epoll_event>(scene.words, 2) = {EPOLLOUT, {}};
  push_away(scene);
  REQUIRE(poll(inside<pollfd>(scene.words, 0), 1, 0) == 1);
  REQUIRE(select(writable + 1, nullptr, set, nullptr, nullptr) == 1);
  REQUIRE(epoll_ctl(watcher, EPOLL_CTL_ADD, writable, inside<epoll_event>(scene.words, 2)) == 0);
  REQUIRE(epoll_wait(watcher, inside<epoll_event>(scene.words, 3), 1, 0) == 1);
}

CASE(structures, lock_and_futex) {
  const Scene scene;
  *inside<struct flock>(scene.words, 0) = {F_WRLCK, SEEK_SET, 0, 0, 0};
  *inside<int>(scene.words, 1) = 1;
  push_away(scene);
  REQUIRE(fcntl(ScratchFile().descriptor, F_GETLK, inside<struct flock>(scene.words, 0)) == 0);
  REQUIRE(syscall(SYS_futex, inside<int>(scene.words, 1), FUTEX_WAIT_PRIVATE, 0, nullptr) == -1 &&
          errno == EAGAIN);
}

CASE(structures, path_spans_two_deferred_pages) {
  const Scene scene = scene_over(mapped_words(array_bytes));
  char* path = inside<char>(scene.words) - 4;
  strcpy(path, "/dev/null");
  push_away(scene);
  REQUIRE(open(path, O_RDONLY) >= 0);
  push_away(scene);
  REQUIRE(fopen(path, "r"));
  push_away(scene);
  REQUIRE(syscall(SYS_faccessat, AT_FDCWD, path, R_OK) == 0);
}

CASE(structures, path_beside_an_array_fetches_nothing) {
  const Words memory = mapped_words(array_bytes + page_bytes);
  const Scene scene = scene_over(memory.subspan(words_in(page_bytes)));
  char* path = strcpy(reinterpret_cast<char*>(scene.words.data()) - 2, "/");
  scene.defer(1);
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(access(path, F_OK) == 0));
}

CASE(bad_pointers, still_give_efault) {
  const Scene scene = scene_over(mapped_words(array_bytes + page_bytes).subspan(words_in(page_bytes)));
  void* const hole = scene.words.data() - words_in(page_bytes);
  REQUIRE(mprotect(hole, page_bytes, PROT_NONE) == 0);
  scene.defer(1);
  const int socket = socket_pair(SOCK_DGRAM)[0];
  for (void* const bad : {static_cast<void*>(bad_address), hole, reinterpret_cast<void*>(-page_bytes)}) {
    REQUIRE(is_refused(write(socket, bad, 16)));
    REQUIRE(is_refused(writev(socket, static_cast<iovec*>(bad), 2)));
    REQUIRE(is_refused(sendmsg(socket, static_cast<msghdr*>(bad), 0)));
    REQUIRE(is_refused(sendmmsg(socket, static_cast<mmsghdr*>(bad), 2, 0)));
    REQUIRE(is_refused(getsockname(socket, nullptr, static_cast<socklen_t*>(bad))));
    REQUIRE(is_refused(open(static_cast<char*>(bad), O_RDONLY)));
    REQUIRE(is_refused(execve("/bin/sh", static_cast<char**>(bad), static_cast<char**>(bad))));
    REQUIRE(is_refused(sigsuspend(static_cast<sigset_t*>(bad))));
    REQUIRE(is_refused(sigaltstack(static_cast<stack_t*>(bad), nullptr)));
    REQUIRE(is_refused(syscall(SYS_rt_sigaction, SIGSEGV, bad, nullptr, 8)));
  }
  REQUIRE(holds(scene.words, 1));
}

CASE(transparency, errno_and_dlerror_are_kept) {
  const Scene scene;
  const ScratchFile file;
  scene.defer(1);
  REQUIRE(!dlopen("/no/such/library", RTLD_NOW));
  errno = EDOM;
  REQUIRE(pwrite(file.descriptor, scene.words.data(), array_bytes, 0) == array_bytes);
  free(scene.words.data());
  REQUIRE(errno == EDOM && dlerror());
}

CASE(transparency, later_interposer_still_sees_calls, .preload_after = "libguard_forwarder.so") {
  const Scene scene;
  const ScratchFile file;
  REQUIRE(pwrite(file.descriptor, scene.defer(1).data(), array_bytes, 0) == array_bytes && holds(file.view, 1));
  REQUIRE(*static_cast<int*>(dlsym(RTLD_DEFAULT, "forwarded_writes")) > 0);
}

CASE(transparency, earlier_interposer_does_no_harm, .preload_before = "libguard_forwarder.so") {
  const Scene scene;
  const ScratchFile file;
  REQUIRE(pwrite(file.descriptor, scene.defer(1).data(), array_bytes, 0) == array_bytes && holds(file.view, 1));
}
