#include "cli/python_script.h"

#include <fcntl.h>

#include <algorithm>

#include "cli/descriptor.h"
#include "cli/messages.h"

namespace gpuvm::cli {
namespace {

namespace fs = std::filesystem;

// The bin folder of the virtual environment that pip put the tool in, if that is one to run scripts in.
fs::path own_environment_bin() {
  const fs::path tool = fs::read_symlink("/proc/self/exe");
  fs::path prefix = tool.parent_path().parent_path();
  for (fs::path folder = tool; folder.has_relative_path(); folder = folder.parent_path())
    if (folder.filename() == "site-packages") prefix = (folder / "../../..").lexically_normal();
  const auto has = [&](const char* name) { return access((prefix / name).c_str(), F_OK) == 0; };
  // pipx and `uv tool` give each tool an environment of its own, without the user's packages.
  if (has("pipx_metadata.json") || has("uv-receipt.toml")) return {};
  return has("pyvenv.cfg") || has("conda-meta") ? prefix / "bin" : fs::path();
}

// Empty if there is none.
std::string find_python() {
  const std::vector<fs::path> folders = path_folders();
  const fs::path own = own_environment_bin();
  const auto is_own = [&](const fs::path& folder) {
    std::error_code unknown;
    return fs::equivalent(folder, own, unknown);
  };
  // Whoever names the tool of an environment that is not activated means that environment.
  if (!own.empty() && std::ranges::none_of(folders, is_own) && can_execute(own / "python3"))
    return own / "python3";
  for (const fs::path& folder : folders)
    for (const char* name : {"python3", "python"})
      if (can_execute(folder / name)) return name;
  return {};
}

bool runs_by_itself(const std::string& path) {
  if (!can_execute(path)) return false;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::string start = file.is_open() ? file.read_at(0) : "";
  return start.starts_with("#!") || start.starts_with("\177ELF");
}

}  // namespace

Words with_interpreter(Words command) {
  const std::string name = command[0];
  if (!name.ends_with(".py")) return command;
  // The current folder comes first, as for Python; then PATH, as for a shell.
  std::string script = name;
  if (const fs::path found = search_path(name); access(name.c_str(), F_OK) != 0 && !found.empty())
    script = found;

  const std::string refusal = "cannot run " + name + ": ";
  if (access(script.c_str(), R_OK) != 0) {
    const int error = errno;
    if (error == ENOENT) throw Failure(not_found, refusal + "no such file");
    throw Failure(cannot_execute, refusal + strerror(error));
  }
  if (fs::is_directory(script)) throw Failure(cannot_execute, refusal + "it is a folder");

  if (runs_by_itself(script)) {
    command[0] = script.find('/') == script.npos ? "./" + script : script;
    return command;
  }
  const std::string python = find_python();
  if (python.empty()) throw Failure(not_found, refusal + "there is no python3 or python in PATH");
  command[0] = script.starts_with('-') ? "./" + script : script;
  command.insert(command.begin(), python);
  return command;
}

}  // namespace gpuvm::cli
