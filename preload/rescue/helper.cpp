#include "preload/rescue/helper.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "os/sandbox.h"
#include "os/scratch.h"
#include "os/symbols.h"
#include "os/workers.h"

namespace gpuvm::preload {
namespace {

using os::sys;

constexpr size_t first_variable = 4;  // after the loader, this library, the driver and a null

const char* kept(const char* text) {
  const size_t bytes = strlen(text) + 1;
  return static_cast<char*>(memcpy(os::allocate_surely(bytes), text, bytes));
}

const char* path_of_object_at(Address address) {
  const char* const name = os::wait_for_object_at(address).name;
  std::array<char, PATH_MAX> path{};
  return kept(realpath(name, path.data()) ? path.data() : name);
}

ino_t inode_of(long descriptor) {
  struct stat status {};
  return sys(SYS_fstat, descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// Moves it to the last eighth of the numbers that a program is likely to use. Closes it if that is full.
int out_of_the_way(int descriptor) {
  constexpr rlim_t most_used = 8192;
  rlimit limit{};
  sys(SYS_getrlimit, RLIMIT_NOFILE, &limit);
  const long moved = sys(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, std::min(limit.rlim_cur, most_used) / 8 * 7);
  sys(SYS_close, descriptor);
  return static_cast<int>(std::max(moved, -1L));
}

// Returns when the child has called exec or ended, and shares this thread's memory until then.
long run_child(int (*body)(void*), void* argument, Address stack_end) {
  return reinterpret_cast<decltype(&clone)>(os::libc_symbol("clone"))(body, reinterpret_cast<void*>(stack_end),
                                                                      CLONE_VM | CLONE_VFORK, argument);
}

struct Start {
  const char* const* words;
  int socket;
  Range stacks;
};

[[gnu::no_sanitize("address", "thread")]] int become_helper(void* opaque) {
  const Start& start = *static_cast<Start*>(opaque);
  sys(SYS_dup2, start.socket, STDIN_FILENO);
  sys(SYS_fcntl, STDIN_FILENO, F_SETFD, 0);
  sys(SYS_close_range, STDIN_FILENO + 1, ~0U, 0);
  return static_cast<int>(sys(SYS_execve, start.words[0], start.words, start.words + first_variable));
}

// The helper is a grandchild, so the program gets no SIGCHLD and its wait() finds nothing.
[[gnu::no_sanitize("address", "thread")]] int start_grandchild(void* start) {
  const Range stacks = static_cast<Start*>(start)->stacks;
  return run_child(become_helper, start, stacks.begin + stacks.size() / 2) < 0;
}

bool adopts_orphans() {
  int is_reaper = 0;
  sys(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_reaper);
  return is_reaper || sys(SYS_getpid) == 1;
}

bool read_all(long socket, Range bytes) {
  for (long got = 0; !bytes.empty(); bytes.begin += std::max(got, 0L), note_progress())
    if (got = sys(SYS_read, socket, bytes.data(), bytes.size()); got <= 0 && got != -EINTR) return false;
  return true;
}

}  // namespace

void RescueHelper::prepare() {
  const int program_errno = errno;
  os::Vector<const char*> words;
  words.push_back(path_of_object_at(_r_debug.r_ldbase));
  words.push_back(path_of_object_at(reinterpret_cast<Address>(&kept)));
  words.push_back(cuda::cu.cuInit ? path_of_object_at(reinterpret_cast<Address>(cuda::cu.cuInit))
                                  : cuda::driver_name);
  words.push_back(nullptr);
  for (char** variable = environ; variable && *variable; ++variable)
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=")) words.push_back(kept(*variable));
  words.push_back(nullptr);
  errno = program_errno;
  const os::Locked locked(mutex_);
  words_ = std::move(words);
}

bool RescueHelper::is_connected() const { return socket_ >= 0 && inode_of(socket_) == inode_; }

void RescueHelper::start() {
  socket_ = -1;
  const os::Scratch stacks(128 * KiB);
  std::array<int, 2> ends{};
  if (words_.empty() || !stacks ||
      sys(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return;
  Start start{words_.data(), ends[1], stacks.bytes()};
  const int program_errno = errno;
  const os::SignalSet before = os::change_mask(SIG_BLOCK, ~os::SignalSet{0});
  if (const long child = run_child(start_grandchild, &start, start.stacks.end); child > 0)
    sys(SYS_wait4, child, nullptr, __WALL, nullptr);
  os::change_mask(SIG_SETMASK, before);
  errno = program_errno;
  sys(SYS_close, ends[1]);
  // A rescue is worth any number.
  const int moved = out_of_the_way(static_cast<int>(sys(SYS_dup, ends[0])));
  if (moved >= 0) sys(SYS_close, ends[0]);
  inode_ = inode_of(socket_ = moved >= 0 ? moved : ends[0]);
}

// One that has been idle may have ended. Needs the lock.
template <class Exchange>
bool RescueHelper::talk(Exchange exchange) {
  for (bool is_new = false; !is_new && !os::sandboxed;) {
    if ((is_new = !is_connected())) start();
    if (exchange()) return true;
    sys(SYS_close, std::exchange(socket_, -1));
  }
  return false;
}

bool RescueHelper::rescue(const RescuedMemory& memory, int descriptor, size_t offset, Range host) {
  RescueRequest request{memory, {offset, offset + host.size()}};
  const os::Locked locked(mutex_);
  return descriptor >= 0 && talk([&] { return request.send(socket_, descriptor) && read_all(socket_, host); });
}

// A process that adopts the helper might wait for it.
void RescueHelper::start_ahead() {
  const os::Locked locked(mutex_);
  allocates_ = !os::sandboxed && !adopts_orphans();
  if (allocates_ && !is_connected()) start();
}

int RescueHelper::allocate(const RescuedMemory& memory) {
  RescueRequest request{memory, {}};
  int descriptor = -1;
  const os::Locked locked(mutex_);
  allocates_ =
      allocates_ && talk([&] { return request.send(socket_, -1) && request.receive(socket_, descriptor); });
  return descriptor >= 0 ? out_of_the_way(descriptor) : -1;
}

}  // namespace gpuvm::preload
