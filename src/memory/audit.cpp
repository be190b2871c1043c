#include "memory/audit.h"

#include <cstdlib>

#include "os/mappings.h"

namespace gpuvm {
namespace {

[[gnu::constructor]] void read_wish() { audits_are_wanted = os::checks_enabled && getenv("GPUVM_AUDIT"); }

const char* describe(os::Protection protection) {
  constexpr const char* words[] = {"closed", "read-only", "writable"};
  return words[static_cast<size_t>(protection)];
}

void audit_protection(Range pages, os::Protection expected) {
  while (!pages.empty()) {
    const std::optional<os::Mapping> mapping = os::mapping_at(pages.begin);
    if (!mapping || mapping->protection != expected)
      os::die("audit: ", pages, " should be ", describe(expected), ", but Linux says ",
              mapping ? describe(mapping->protection) : "unmapped");
    pages.begin = mapping->pages.end;
  }
}

}  // namespace

void audit(const Array& array) {
  if (array.bytes.empty()) return;
  Copies possible = host_copy | clean_copy;
  for (const Replica* replica : array.replicas) possible |= replica->bit;
  for (const Run run : array.runs.in(array.pages())) {
    if (run.copies & ~possible) os::die("audit: ", run.pages, " counts on a copy that is gone");
    audit_protection(run.pages, array.is_read_only() ? os::Protection::read : run.protection());
  }
}

}  // namespace gpuvm
