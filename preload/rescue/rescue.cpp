#include "preload/rescue/rescue.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "os/lock.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "os/scratch.h"
#include "os/symbols.h"
#include "os/vector.h"
#include "os/workers.h"
#include "preload/rescue/request.h"

namespace gpuvm::preload {
namespace {

using os::sys;

constinit os::Mutex mutex(os::Rank::rescue);

// The loader, this library, the driver, a null, the environment, a null.
constexpr size_t first_variable = 4;
constinit os::NeverDestroyed<os::Vector<const char*>> words;

// The program knows nothing of the socket, and may have closed it.
constinit long helper = -1;
constinit ino_t helper_inode = 0;

const char* kept(const char* text) {
  const size_t bytes = strlen(text) + 1;
  return static_cast<char*>(memcpy(os::allocate_surely(bytes), text, bytes));
}

const char* path_of(const os::Object& object) {
  std::array<char, PATH_MAX> path{};
  return kept(realpath(object.name, path.data()) ? path.data() : object.name);
}

ino_t inode_of(long descriptor) {
  struct stat status {};
  return sys(SYS_fstat, descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// Returns when the child has called exec or ended, and shares this thread's memory until then.
long run_child(int (*body)(void*), void* argument, Address stack_end) {
  return reinterpret_cast<decltype(&clone)>(os::libc_symbol("clone"))(body, reinterpret_cast<void*>(stack_end),
                                                                      CLONE_VM | CLONE_VFORK, argument);
}

struct Start {
  int socket;
  Range stacks;
};

[[gnu::no_sanitize("address", "thread")]] int become_helper(void* start) {
  sys(SYS_dup2, static_cast<Start*>(start)->socket, STDIN_FILENO);
  sys(SYS_fcntl, STDIN_FILENO, F_SETFD, 0);
  sys(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
  return static_cast<int>(sys(SYS_execve, (*words)[0], words->data(), words->data() + first_variable));
}

// The helper is a grandchild, so the program gets no SIGCHLD and its wait() finds nothing.
[[gnu::no_sanitize("address", "thread")]] int start_grandchild(void* start) {
  const Range stacks = static_cast<Start*>(start)->stacks;
  return run_child(become_helper, start, stacks.begin + stacks.size() / 2) < 0;
}

void start_helper() {
  const os::Scratch stacks(128 * KiB);
  std::array<int, 2> sockets{};
  if (!stacks || sys(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0) return;
  Start start{sockets[1], stacks.bytes()};
  const int program_errno = errno;
  const os::SignalSet before = os::change_mask(SIG_BLOCK, ~os::SignalSet{0});
  if (const long child = run_child(start_grandchild, &start, start.stacks.end); child > 0)
    sys(SYS_wait4, child, nullptr, __WALL, nullptr);
  os::change_mask(SIG_SETMASK, before);
  errno = program_errno;
  sys(SYS_close, sockets[1]);
  helper_inode = inode_of(helper = sockets[0]);
}

bool receive(Range host) {
  for (long got = 0; !host.empty(); host.begin += std::max(got, 0L), note_progress())
    if (got = sys(SYS_read, helper, host.data(), host.size()); got <= 0 && got != -EINTR) return false;
  return true;
}

bool ask(RescueRequest& request, Range host) {
  if (helper < 0 || inode_of(helper) != helper_inode) helper = -1, start_helper();
  if (sys(SYS_sendmsg, helper, &request.message, MSG_NOSIGNAL) == sizeof request.wanted && receive(host))
    return true;
  sys(SYS_close, std::exchange(helper, -1));
  return false;
}

}  // namespace

void prepare_rescue() {
  const int program_errno = errno;
  os::Vector<const char*> list;
  for (const Address inside : {Address{_r_debug.r_ldbase}, reinterpret_cast<Address>(&prepare_rescue),
                               reinterpret_cast<Address>(cuda::cu.cuInit)})
    list.push_back(path_of(os::wait_for_object_at(inside)));
  list.push_back(nullptr);
  for (char** variable = environ; variable && *variable; ++variable)
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=")) list.push_back(kept(*variable));
  list.push_back(nullptr);
  errno = program_errno;
  const os::Locked locked(mutex);
  *words = std::move(list);
}

bool rescue(const cuda::Exportable& memory, size_t offset, Range host) {
  const os::Locked locked(mutex);
  RescueRequest request;
  request.wanted = {memory.device, memory.size, {offset, offset + host.size()}};
  if (words->empty() || os::sandboxed || (request.rights.descriptor = memory.descriptor()) < 0) return false;
  // An idle helper ends.
  const bool was_running = helper >= 0;
  const bool rescued = ask(request, host) || (was_running && ask(request, host));
  sys(SYS_close, request.rights.descriptor);
  return rescued;
}

}  // namespace gpuvm::preload
