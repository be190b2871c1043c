#include "preload/loader/unguarded_code.h"

#include <dlfcn.h>
#include <link.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

#include "memory/release.h"
#include "memory/step_down.h"
#include "os/message.h"
#include "os/objects.h"
#include "os/symbols.h"
#include "preload/loader/bindings.h"
#include "preload/loader/peers.h"
#include "stats/call_site.h"

namespace gpuvm::preload {
namespace {

constexpr std::string_view direct_access_libraries[] = {"libibverbs", "librdmacm", "libamdhip64", "liburing"};

constinit std::atomic<bool> has_reason = false;
constinit std::atomic<bool> reason_is_due = false;
constinit os::Text first_reason;

void act_on_reason() {
  if (runtime_in_use && reason_is_due) {
    step_down(Level::staged, first_reason.c_str(), "Report this.");
    reason_is_due = false;
  }
}

template <class... Parts>
void note_reason(const Parts&... parts) {
  if (has_reason.exchange(true)) return;
  first_reason = os::Text(parts...);
  reason_is_due = true;
}

std::string_view file_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

// Python's wheels add a hash to the names of the libraries that they bring.
bool is_one_of(std::string_view path, std::span<const std::string_view> names) {
  const std::string_view file = file_name(path);
  const std::string_view stem(file.begin(), file.begin() + std::min(file.find_first_of(".-"), file.size()));
  return std::find(names.begin(), names.end(), stem) != names.end();
}

void note_direct_access(const char* path) {
  note_reason(file_name(path), " is loaded, which uses memory behind libc's back");
}

bool has_go_note(const os::Object& object) {
  for (const Elf64_Phdr& segment : object.segments) {
    if (segment.p_type != PT_NOTE) continue;
    const size_t alignment = segment.p_align == 8 ? 8 : 4;
    Range rest = object.range_of(segment);
    while (rest.size() >= sizeof(Elf64_Nhdr) + sizeof "Go") {
      const auto* note = reinterpret_cast<const Elf64_Nhdr*>(rest.data());
      if (memcmp(note + 1, "Go", sizeof "Go") == 0) return true;
      rest.begin =
          align_up(align_up(address_of(note + 1) + note->n_namesz, alignment) + note->n_descsz, alignment);
    }
  }
  return false;
}

}  // namespace

void notice_library(const char* path) {
  if (DriverScope::active()) return;
  // Programs also probe for these where there are none, so only the survey afterwards can tell.
  if (is_one_of(path, direct_access_libraries) && runtime_in_use) release(Range::everything());
  act_on_reason();
}

void notice_unguarded_library(const char* path) {
  if (DriverScope::active()) return;
  note_reason(file_name(path), " was loaded so that its calls go straight to libc");
  act_on_reason();
}

void watch_loader() {
  if (watches_loader.exchange(true)) return;
  survey_new_objects();
  prepare_call_sites();
}

void survey_new_objects(int dlopen_flags) {
  static constinit std::atomic<uint64_t> loads_seen = 0;
  const int program_errno = errno;
  loads_seen = os::for_each_object_since(loads_seen, [&](const os::Object& object) {
    if (!has_reason && !(dlopen_flags & RTLD_DEEPBIND)) bind_to_guards(object);
    require_watched_for_peers(object);
    if (is_one_of(object.name, direct_access_libraries)) note_direct_access(object.name);
    if (has_go_note(object) || object.symbols().find("_cgo_topofstack"))
      note_reason("a Go runtime is loaded, which makes system calls without libc");
  });
  if (!DriverScope::active()) act_on_reason();
  errno = program_errno;
}

void look_for_unguarded_code() { act_on_reason(); }

}  // namespace gpuvm::preload
