// What the libraries need and export, and whether the tables cover libc.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <map>
#include <regex>
#include <set>
#include <sstream>

#include "guard/harmless.h"
#include "support/process.h"

namespace {

using Names = std::set<std::string>;

std::string output_of(std::vector<std::string> arguments) {
  const support::Outcome outcome = support::run({std::move(arguments), {"LC_ALL=C"}});
  EXPECT_EQ(outcome.exit_status, 0) << outcome.describe();
  return outcome.output;
}

Names words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

struct Export {
  std::string name, version, address;
};

std::vector<Export> exports_of(const std::string& library) {
  std::vector<Export> exports;
  std::istringstream lines(output_of({"readelf", "--dyn-syms", "--wide", library}));
  for (std::string line; std::getline(lines, line);) {
    std::string number, address, size, type, binding, visibility, section, name;
    std::istringstream(line) >> number >> address >> size >> type >> binding >> visibility >> section >> name;
    if (visibility != "DEFAULT" || binding == "LOCAL" || section == "UND" || section == "ABS") continue;
    const size_t at = std::min(name.find('@'), name.size());
    exports.push_back({name.substr(0, at), name.substr(at), address});
  }
  return exports;
}

Names names_in(const std::string& library) {
  Names names;
  for (const Export& entry : exports_of(library)) names.insert(entry.name);
  return names;
}

std::string libc_path() {
  Dl_info library{};
  dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &library);
  return library.dli_fname;
}

// libc's functions as far as the tables were checked against it. A released version never gains a symbol.
std::vector<Export> reviewed_libc() {
  constexpr int reviewed_minor = 43;
  const std::string current = "@@GLIBC_2.";
  std::vector<Export> exports = exports_of(libc_path());
  std::erase_if(exports, [&](const Export& entry) {
    return !entry.version.starts_with(current) ||
           std::stoi(entry.version.substr(current.size())) > reviewed_minor;
  });
  return exports;
}

// fread for __fread_unlocked_chk, stat for __xstat64.
std::string plain_name(const std::string& name) {
  static const std::regex decorations("^(__libc_|_IO_|__xpg_|__x|__)|64|_unlocked|_chk$|_2$");
  return std::regex_replace(name, decorations, "");
}

const std::string linked = support::build_path("lib/libgpuvm.so");
const std::string preloaded = support::build_path("lib/libgpuvm-preload.so");

}  // namespace

TEST(libraries, need_only_libc) {
  for (const std::string& library : {linked, preloaded}) {
    Names needed;
    std::istringstream lines(output_of({"readelf", "--dynamic", library}));
    for (std::string line; std::getline(lines, line);)
      if (line.find("(NEEDED)") != std::string::npos) needed.insert(line.substr(line.find('[')));
    needed.erase("[ld-linux-x86-64.so.2]");
    EXPECT_EQ(needed, Names{"[libc.so.6]"}) << library;
  }
}

TEST(libraries, export_only_the_api_and_guards) {
  const Names allowed = names_in(libc_path());
  const std::regex api("gpuvm_[a-z_]+"), api_or_options("gpuvm_[a-z_]+|__asan_default_options|__gmon_start__");
  for (const std::string& library : {linked, preloaded}) {
    const Names names = names_in(library);
    EXPECT_TRUE(names.contains("gpuvm_init") && names.contains("write")) << library;
    for (const auto& [name, version, address] : exports_of(library)) {
      // Only a program that needs a newer libc asks for such a version.
      const bool is_newer = version.starts_with("@GLIBC_2.") && std::stoi(version.substr(9)) > 34;
      EXPECT_TRUE(allowed.contains(name) || is_newer ||
                  std::regex_match(name, library == linked ? api : api_or_options))
          << library << " exports " << name;
    }
  }
}

// The build may have seen another libc than the one that runs.
TEST(tables, cover_every_version_of_a_guarded_function) {
  std::map<std::string, Names> versions;
  const auto plain = [](const std::string& version) { return version.substr(version.rfind('@') + 1); };
  for (const Export& entry : exports_of(preloaded)) versions[entry.name].insert(plain(entry.version));
  for (const Export& entry : exports_of(libc_path())) {
    const auto guarded = versions.find(entry.name);
    EXPECT_TRUE(guarded == versions.end() || guarded->second.contains("") ||
                guarded->second.contains(plain(entry.version)))
        << entry.name << entry.version;
  }
}

TEST(tables, cover_every_form_of_a_guarded_function) {
  const Names guarded = names_in(linked), harmless = words_of(harmless_functions);
  const std::vector<Export> libc = reviewed_libc();
  Names stems, addresses;
  for (const Export& entry : libc) {
    if (!guarded.contains(entry.name)) continue;
    stems.insert(plain_name(entry.name));
    addresses.insert(entry.address);
  }
  EXPECT_GT(stems.size(), 200);
  for (const Export& entry : libc) {
    const bool related = stems.contains(plain_name(entry.name)) || addresses.contains(entry.address);
    EXPECT_TRUE(!related || guarded.contains(entry.name) || harmless.contains(entry.name)) << entry.name;
  }
}

TEST(tables, cover_every_function_named_after_a_system_call) {
  const Names guarded = names_in(linked), harmless = words_of(harmless_functions);
  const Names system_calls = words_of(GPUVM_SYSTEM_CALLS);
  EXPECT_GT(system_calls.size(), 300);
  for (const Export& entry : reviewed_libc())
    EXPECT_TRUE(!system_calls.contains(entry.name) || guarded.contains(entry.name) ||
                harmless.contains(entry.name))
        << entry.name;
}
