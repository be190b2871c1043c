#include "preload/loader/survey.h"

#include <cerrno>

#include "guard/raw_calls.h"
#include "os/objects.h"
#include "preload/loader/bindings.h"
#include "preload/loader/deep_binding.h"
#include "preload/loader/peers.h"
#include "stats/call_site.h"

namespace gpuvm::preload {

void watch_loader() {
  if (watches_loader.exchange(true)) return;
  survey_new_objects();
  prepare_call_sites();
}

void survey_new_objects() {
  static constinit std::atomic<uint64_t> loads_seen = 0;
  const int program_errno = errno;
  loads_seen = os::for_each_object_since(loads_seen, [](const os::Object& object) {
    if (!DeepBinding::is_under_way()) bind_to_guards(object, Scope::global);
    require_watched_for_peers(object);
  });
  guard::look_for_raw_calls();
  errno = program_errno;
}

}  // namespace gpuvm::preload
