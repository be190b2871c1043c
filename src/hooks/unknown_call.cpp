#include "hooks/unknown_call.h"

#include "guard/readable.h"
#include "memory/provenance.h"
#include "memory/step_down.h"
#include "os/pages.h"

namespace gpuvm::hooks {
namespace {

// Words beyond the real arguments may point anywhere.
[[gnu::no_sanitize("address", "thread")]] void follow(Address word) {
  constexpr size_t structure_bytes = 256;
  if (!could_be_pointer(word)) return;
  exclude_pointed_to(word);
  Range bytes{word, word + structure_bytes};
  if (!guard::is_readable(bytes)) bytes.end = os::page_at(word).end;
  if (word % alignof(Address) != 0 || !guard::is_readable(bytes)) return;
  for (; bytes.size() >= sizeof word; bytes.begin += sizeof word)
    exclude_pointed_to(*reinterpret_cast<const volatile Address*>(bytes.begin));
}

}  // namespace

UnknownCall::UnknownCall(const char* name, std::span<const Address> words) {
  static constinit Notice notice;
  if (level >= Level::staged) return;
  notice.say(os::Text("the program calls ", name, ", which gpuvm does not know").c_str(),
             "Every array is synced to the host before each such call, and those that it is given stay there",
             "Upgrade gpuvm, or report this.");
  access_.add(Range::everything(), Access::write);
  for (const Address word : words) follow(word);
}

}  // namespace gpuvm::hooks
