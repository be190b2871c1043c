#include "cli/preload.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <cstdlib>
#include <memory>
#include <sstream>

#include "cli/messages.h"
#include "cli/optional_library.h"

namespace gpuvm::cli {
namespace {

namespace fs = std::filesystem;

void* libelf() {
  static void* const library = load_optional("libelf.so.1");
  return library;
}
#define ELF(function) GPUVM_FROM(libelf(), function)

// The loader ignores LD_PRELOAD in a program that gains rights.
const char* privilege_of(const char* path) {
  struct stat file;
  struct statvfs volume;
  if (stat(path, &file) != 0 || statvfs(path, &volume) != 0 || (volume.f_flag & ST_NOSUID)) return nullptr;
  if ((file.st_mode & S_ISUID) && file.st_uid != getuid()) return "is setuid";
  if ((file.st_mode & S_ISGID) && (file.st_mode & S_IXGRP) && file.st_gid != getgid()) return "is setgid";
  if (getuid() != 0 && getxattr(path, "security.capability", nullptr, 0) > 0) return "has file capabilities";
  return nullptr;
}

// The dynamic loader that the file asks for, if any.
std::string loader_of(Elf* elf, const Descriptor& file) {
  GElf_Phdr segment;
  for (int index = 0; ELF(gelf_getphdr)(elf, index, &segment); ++index)
    if (segment.p_type == PT_INTERP && segment.p_offset < INT32_MAX)
      return file.read_at(static_cast<off_t>(segment.p_offset)).substr(0, segment.p_filesz);
  return {};
}

// These sanitizers replace the allocator and the handling of signals, as gpuvm's guards do.
const char* sanitizer_of(Elf* elf) {
  constexpr std::pair<std::string_view, const char*> marks[] = {{"__asan_init", "AddressSanitizer"},
                                                                {"__tsan_init", "ThreadSanitizer"},
                                                                {"__msan_init", "MemorySanitizer"},
                                                                {"__lsan_init", "LeakSanitizer"}};
  for (Elf_Scn* section = nullptr; (section = ELF(elf_nextscn)(elf, section));) {
    GElf_Shdr header;
    if (!ELF(gelf_getshdr)(section, &header) || header.sh_type != SHT_DYNSYM) continue;
    GElf_Sym symbol;
    for (int index = 0; ELF(gelf_getsym)(ELF(elf_getdata)(section, nullptr), index, &symbol); ++index) {
      const char* name = ELF(elf_strptr)(elf, header.sh_link, symbol.st_name);
      for (const auto& [mark, sanitizer] : marks)
        if (name && mark == name) return sanitizer;
    }
  }
  return nullptr;
}

std::optional<Incompatibility> inspect_binary(const fs::path& path, const Descriptor& file) {
  const std::string name = path;
  if (const char* privilege = privilege_of(path.c_str())) return Incompatibility{name + " " + privilege, true};
  if (!libelf() || ELF(elf_version)(EV_CURRENT) == EV_NONE) return {};
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(ELF(elf_begin)(file.number(), ELF_C_READ_MMAP, nullptr),
                                                     ELF(elf_end));
  GElf_Ehdr header;
  if (!ELF(gelf_getehdr)(elf.get(), &header)) return {};
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return Incompatibility{name + " is a 32-bit program", false};
  if (header.e_machine != EM_X86_64) return Incompatibility{name + " is not an x86-64 program", false};
  const std::string loader = loader_of(elf.get(), file);
  const auto is_glibc_loader = [](const std::string& text) { return text.find("ld-linux") != text.npos; };
  if (is_glibc_loader(path.filename())) return {};
  if (loader.empty()) return Incompatibility{name + " is statically linked", true};
  if (!is_glibc_loader(loader)) return Incompatibility{name + " does not use glibc", false};
  if (const char* sanitizer = sanitizer_of(elf.get()))
    return Incompatibility{name + " was built with " + sanitizer, false};
  return {};
}

// From the line after "#!".
fs::path interpreter_of(const std::string& line) {
  std::istringstream words(line);
  std::string interpreter, word;
  words >> interpreter;
  if (fs::path(interpreter).filename() == "env")
    while (words >> word)
      if (word[0] != '-' && word.find('=') == std::string::npos) return search_path(word);
  return interpreter;
}

constexpr const char* library_name = "libgpuvm-preload.so";

void prepend(Variables& variables, const char* name, const std::string& item) {
  const char* given = getenv(name);
  variables[name] = given && *given ? item + ":" + given : item;
}

}  // namespace

fs::path find_preload_library() {
  const auto tool_folder = fs::read_symlink("/proc/self/exe").parent_path();
  const auto in = [&](const char* folder) { return (tool_folder / folder / library_name).lexically_normal(); };
  for (const char* folder : {GPUVM_BIN_TO_LIB, "../lib"})  // installed, and in the build tree
    if (access(in(folder).c_str(), R_OK) == 0) return in(folder);
  throw Failure(tool_failed, "cannot find " + in(GPUVM_BIN_TO_LIB).string());
}

std::optional<Incompatibility> find_incompatibility(const std::string& program) {
  constexpr int most_scripts = 5;  // Linux follows no more either
  fs::path path = search_path(program);
  for (int depth = 0; depth <= most_scripts && can_execute(path); ++depth) {
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    const std::string start = file.is_open() ? file.read_at(0) : "";
    if (!start.starts_with("#!")) return inspect_binary(path, file);
    path = interpreter_of(start.substr(2, start.find('\n') - 2));
  }
  return {};
}

Preload::Preload(const std::string& program, const Variables& settings) : variables_(settings) {
  const std::string library = loadable_path();
  if (const auto incompatibility = find_incompatibility(program)) {
    tell(incompatibility->reason + ", so it runs without gpuvm");
    incompatibility_ = incompatibility->reason;
    if (!incompatibility->ignores_preload) return;
  }
  prepend(variables_, "LD_PRELOAD", library);
  // For a child with its own __asan_default_options, which hides the library's.
  prepend(variables_, "ASAN_OPTIONS", "verify_asan_link_order=0");
}

void Preload::share_counters() {
  counters_ = std::make_unique<SharedMemory<Counters>>();
  if (variables_.contains("LD_PRELOAD")) variables_[Counters::variable] = counters_->name();
}

std::string Preload::loadable_path() {
  const auto library = find_preload_library();
  // LD_PRELOAD has no way to quote these characters.
  if (library.string().find_first_of(" :$") == std::string::npos) return library;
  library_folder_ =
      Descriptor(checked(open(library.parent_path().c_str(), O_PATH | O_CLOEXEC), "open the library's folder"));
  return library_folder_.shared_path() + "/" + library_name;
}

const Counters& Preload::counters() const {
  (*counters_)->step_down_reason.back() = '\0';
  return **counters_;
}

std::string Preload::why_absent() const {
  return incompatibility_.empty() ? "the program never loaded the preload library" : incompatibility_;
}

void Preload::explain_absence() const {
  if (!entered() && incompatibility_.empty()) tell(why_absent() + ", so it ran without gpuvm");
}

}  // namespace gpuvm::cli
