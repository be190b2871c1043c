#include "preload/loader/unguarded_code.h"

#include <dlfcn.h>
#include <link.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

#include "guard/unseen_calls.h"
#include "memory/step_down.h"
#include "os/message.h"
#include "os/objects.h"
#include "os/symbols.h"
#include "preload/loader/bindings.h"
#include "preload/loader/deep_binding.h"
#include "stats/call_site.h"

namespace gpuvm::preload {
namespace {

constexpr std::string_view mpi_libraries[] = {"libmpi", "libmpich", "libmpi_ibm", "libmpi_cray"};
constexpr const char* launcher_variables[] = {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK", "PMI_ID"};

using MpiInitialized = int (*)(int*);

constinit std::atomic<bool> has_reason = false;
constinit std::atomic<bool> reason_is_due = false;
constinit os::Text first_reason;
constinit std::atomic<MpiInitialized> idle_mpi = nullptr;
constinit thread_local bool asking_mpi = false;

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

// Some libraries drag MPI in and never start it: Debian's OpenCV does, through VTK.
MpiInitialized idle_mpi_in(const char* path) {
  const bool launched = std::any_of(std::begin(launcher_variables), std::end(launcher_variables), getenv);
  if (launched || os::real_dlsym()(RTLD_DEFAULT, "MPI_Init")) return nullptr;
  void* library = reinterpret_cast<decltype(&dlopen)>(os::libc_symbol("dlopen"))(path, RTLD_LAZY | RTLD_NOLOAD);
  return library ? reinterpret_cast<MpiInitialized>(os::real_dlsym()(library, "MPI_Initialized")) : nullptr;
}

}  // namespace

void notice_library(const char* path) {
  if (DriverScope::active()) return;
  if (is_one_of(path, mpi_libraries)) note_direct_access(path);
  // Open MPI loads its components as it starts.
  if (idle_mpi && file_name(path).starts_with("mca_")) note_direct_access("libmpi");
  act_on_reason();
}

void watch_loader() {
  if (watches_loader.exchange(true)) return;
  survey_new_objects();
  prepare_call_sites();
}

void survey_new_objects() {
  static constinit std::atomic<uint64_t> loads_seen = 0;
  const int program_errno = errno;
  os::Text mpi_path;
  loads_seen = os::for_each_object_since(loads_seen, [&](const os::Object& object) {
    if (!DeepBinding::is_under_way()) bind_to_guards(object, Scope::global);
    if (is_one_of(object.name, mpi_libraries)) mpi_path = os::Text(object.name);
  });
  if (*mpi_path.c_str() && !has_reason) {
    if (!idle_mpi && !(idle_mpi = idle_mpi_in(mpi_path.c_str()))) note_direct_access(mpi_path.c_str());
    dlerror();
  }
  if (!DriverScope::active()) act_on_reason();
  guard::look_for_raw_calls();
  errno = program_errno;
}

void look_for_unguarded_code() {
  if (int started = 0; !has_reason && idle_mpi && !std::exchange(asking_mpi, true)) {
    if (idle_mpi.load()(&started) != 0 || started) note_direct_access("libmpi");
    asking_mpi = false;
  }
  act_on_reason();
}

}  // namespace gpuvm::preload
