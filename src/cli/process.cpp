#include "cli/process.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "cli/messages.h"

namespace gpuvm::cli {

namespace fs = std::filesystem;

bool can_execute(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

std::vector<fs::path> path_folders() {
  const char* path = getenv("PATH");
  // An empty entry, even the last, is the current folder.
  std::istringstream entries(std::string(path ? path : "/bin:/usr/bin") + ":");
  std::vector<fs::path> folders;
  for (std::string folder; std::getline(entries, folder, ':');) folders.emplace_back(folder);
  return folders;
}

fs::path search_path(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  for (const fs::path& folder : path_folders())
    if (can_execute(folder / name)) return folder / name;
  return {};
}

sigset_t all_signals() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

sigset_t only_signal(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  return only;
}

void survive_file_size_limit() {
  // Unlike SIG_IGN, a handler does not outlast exec.
  if (std::signal(SIGXFSZ, [](int) {}) == SIG_IGN) std::signal(SIGXFSZ, SIG_IGN);
}

pid_t start_child(const std::function<void()>& job) {
  const pid_t tool = getpid();
  const pid_t child = checked(fork(), "start a process");
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    if (getppid() == tool) job();
  } catch (const std::exception& error) {
    tell(error.what());
    _exit(tool_failed);
  }
  _exit(0);
}

void end_child(pid_t child) {
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

std::string Ending::describe() const {
  if (!signal) return "exit status " + std::to_string(exit_status);
  const char* name = sigabbrev_np(signal);
  return name ? std::string("killed by SIG") + name : "killed by signal " + std::to_string(signal);
}

void Ending::exit_likewise() const {
  if (!signal) exit(exit_status);
  prctl(PR_SET_DUMPABLE, 0);  // the tool's core file would replace the program's
  const sigset_t only = only_signal(signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  exit(128 + signal);  // the first process of a container cannot kill itself
}

}  // namespace gpuvm::cli
