#include "support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstring>
#include <ctime>

#include "support/require.h"

namespace support {
namespace {

int capture_file() {
  const int file = memfd_create("capture", MFD_CLOEXEC);
  REQUIRE(file >= 0 && fcntl(file, F_SETFL, O_APPEND) == 0);
  return file;
}

std::string read_and_close(int file) {
  std::string text(lseek(file, 0, SEEK_END), '\0');
  REQUIRE_THAT(pread(file, text.data(), text.size(), 0), ==, text.size());
  close(file);
  return text;
}

[[noreturn]] void start(Command command, int output, int errors) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(errors, STDERR_FILENO);
  for (std::string& variable : command.environment) putenv(variable.data());
  std::vector<char*> arguments(command.arguments.size() + 1);
  for (size_t index = 0; index < command.arguments.size(); ++index)
    arguments[index] = command.arguments[index].data();
  execvp(command.arguments.front().c_str(), arguments.data());
  dprintf(STDERR_FILENO, "cannot run %s: %m\n", command.arguments.front().c_str());
  _exit(127);
}

bool ends_within(pid_t child, int seconds, int& status) {
  const time_t deadline = time(nullptr) + seconds;
  // Readable once the child has ended. Where Linux has no pidfd, poll only sleeps.
  pollfd end{static_cast<int>(syscall(SYS_pidfd_open, child, 0)), POLLIN, 0};
  bool ended = false;
  while (!(ended = waitpid(child, &status, WNOHANG) == child) && time(nullptr) <= deadline)
    poll(&end, 1, end.fd < 0 ? 5 : 1000);
  if (end.fd >= 0) close(end.fd);
  return ended;
}

}  // namespace

std::string own_path() {
  std::string path(PATH_MAX, '\0');
  const ssize_t length = readlink("/proc/self/exe", path.data(), path.size());
  REQUIRE(length > 0);
  path.resize(length);
  return path;
}

std::string build_path(const std::string& relative) {
  const std::string program = own_path();
  return program.substr(0, program.rfind('/', program.rfind('/') - 1) + 1) + relative;
}

// Spaces and colons part the list.
std::string preloadable_path(const std::string& library) {
  const std::string folder = build_path("lib/");
  if (folder.find_first_of(" :") == std::string::npos) return folder + library;
  static const int descriptor = open(folder.c_str(), O_PATH | O_CLOEXEC);
  return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(descriptor) + "/" + library;
}

bool has_nvidia_gpu() { return access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0; }

std::string Command::describe() const {
  std::string line = "env";
  for (const auto& words : {environment, arguments})
    for (const std::string& word : words) line += " '" + word + "'";
  return line;
}

std::string Outcome::describe() const {
  const std::string end = timed_out ? "timed out"
                          : signal  ? std::string("died: ") + strsignal(signal)
                                    : "exited with " + std::to_string(exit_status);
  return end + "\n" + output + errors;
}

Outcome run(const Command& command) {
  const int output = capture_file(), errors = capture_file();
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) start(command, output, errors);

  Outcome outcome;
  int status = 0;
  outcome.timed_out = !ends_within(child, command.timeout_seconds, status);
  if (outcome.timed_out) REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
  if (WIFEXITED(status)) outcome.exit_status = WEXITSTATUS(status);
  if (WIFSIGNALED(status)) outcome.signal = WTERMSIG(status);
  outcome.output = read_and_close(output);
  outcome.errors = read_and_close(errors);
  return outcome;
}

void require_success(int child) {
  int status = -1;
  REQUIRE(child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
  REQUIRE_THAT(status, ==, 0);
}

void become(const std::string& relative, const std::string& argument) {
  const std::string path = build_path(relative);
  execl(path.c_str(), path.c_str(), argument.c_str(), nullptr);
  fail(__FILE__, __LINE__, "the program was started");
}

std::vector<std::string> preloaded(const std::string& policy) {
  return {"LD_PRELOAD=" + preloadable_path("libgpuvm-preload.so"), "GPUVM_POLICY=" + policy};
}

}  // namespace support
