// AddressSanitizer's shared runtime refuses to start behind another library, unless its options allow that. It
// asks this function for them before it reads ASAN_OPTIONS. An executable's own definition comes before this
// one.

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the sanitizer's name.
extern "C" [[gnu::visibility("default"), gnu::no_sanitize("address", "thread")]] const char*
__asan_default_options() {
  return "verify_asan_link_order=0";
}
