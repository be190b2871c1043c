// Every way in which a program can find the driver's functions, or find that there are none.
#include <sys/mman.h>

#include "cuda/suite.h"

using namespace support;
using namespace support::cuda;

namespace {

using Upload = int (*)(Address, const void*, size_t);
using Download = int (*)(void*, Address, size_t);
using Finder = int (*)(const char*, void**, int, uint64_t, int*);

void require_hooked(const Gpu& gpu, void* download, void* upload) {
  REQUIRE(download && upload);
  require_deferred(
      gpu, [&] { return reinterpret_cast<Download>(download)(gpu.words.data(), gpu.data, gpu.bytes); },
      [&] { return reinterpret_cast<Upload>(upload)(gpu.data, gpu.words.data(), gpu.bytes); });
}

void require_hooked_in(void* library, const Gpu& gpu = Gpu()) {
  require_hooked(gpu, dlsym(library, "cuMemcpyDtoH_v2"), dlsym(library, "cuMemcpyHtoD_v2"));
}

void* find(const char* name, int release = 12000, uint64_t flags = 0) {
  void* address = nullptr;
  int status = -1;
  try_cuda("cuGetProcAddress_v2", name, &address, release, flags, &status);
  REQUIRE_THAT(status == 0, ==, address != nullptr);
  return address;
}

void* load(const char* helper) {
  void* library = dlopen(build_path(std::string("lib/helpers/") + helper).c_str(), RTLD_NOW | RTLD_LOCAL);
  REQUIRE(library);
  return library;
}

void run_plugin(const char* helper) { reinterpret_cast<void (*)()>(dlsym(load(helper), "run_helper"))(); }

void require_absent(void* library) {
  for (const char* name : {"cuInit", "cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2_ptds", "cuGetProcAddress_v2"})
    REQUIRE(!dlsym(library, name) && dlerror());
}

using Novelty = int (*)(void*, const void*, int, int, int, int, int, size_t);

// The words are deferred no more, while a new array still is.
void require_only_words_kept(const Gpu& gpu, ConstWords copy) {
  const Counters before = Counters::now();
  REQUIRE(holds(copy, 1) && holds(gpu.receive(2), 2));
  REQUIRE_THAT(before.since().deferred, ==, 0);
  Gpu other = gpu;
  other.words = heap_words(gpu.bytes);
  REQUIRE(holds(other.defer(3), 3));
}

void call_novelty(void* novelty) {
  const Gpu gpu;
  const Words copy = heap_words(gpu.bytes);
  REQUIRE(novelty);
  const auto call = reinterpret_cast<Novelty>(novelty);
  REQUIRE_THAT(call(copy.data(), gpu.defer(1).data(), 0, 0, 0, 0, 0, gpu.bytes), ==, success);
  require_only_words_kept(gpu, copy);
}

}  // namespace

CASE(routes, dlopen_and_dlsym) { require_hooked_in(driver_handle()); }

CASE(routes, default_and_next_once_the_driver_is_global, .modes = once) {
  if (!dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL)) skip("there is no CUDA driver");
  const Gpu gpu;
  for (void* library : {RTLD_DEFAULT, RTLD_NEXT, dlopen(nullptr, RTLD_NOW)}) require_hooked_in(library, gpu);
}

CASE(routes, handle_of_a_library_that_needs_the_driver, .modes = once) {
  require_hooked_in(load("libdriver_plugin.so"));
}

CASE(routes, linked_program) { become("lib/helpers/links_driver"); }
CASE(routes, linked_local_plugin) { run_plugin("libdriver_plugin.so"); }

// It runs before gpuvm's own.
CASE(routes, constructor_of_a_library_that_is_there_from_the_start, .modes = once & mock_only,
     .environment = "RUN_IN_CONSTRUCTOR=1", .preload_after = "helpers/libdriver_plugin.so") {
  REQUIRE_THAT(try_cuda("cuDevicePrimaryCtxReset_v2", 0), ==, success);  // so the driver has started
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 10);
}

CASE(routes, first_form_of_get_proc_address, .modes = once) {
  const Gpu gpu;
  void *download = nullptr, *upload = nullptr;
  CUDA("cuGetProcAddress", "cuMemcpyDtoH", &download, 11030, legacy_forms);
  CUDA("cuGetProcAddress", "cuMemcpyHtoD", &upload, 11030, legacy_forms);
  require_hooked(gpu, download, upload);
}

// As the runtime does it, before the driver has started.
CASE(routes, get_proc_address_that_has_found_itself) {
  if (!driver_handle()) skip("there is no CUDA driver");
  const auto finder = reinterpret_cast<Finder>(find("cuGetProcAddress"));
  void *download = nullptr, *upload = nullptr;
  REQUIRE(finder && !finder("cuMemcpyDtoH", &download, 3020, 0, nullptr));
  REQUIRE(!finder("cuMemcpyHtoD", &upload, 3020, 0, nullptr));
  require_hooked(Gpu(), download, upload);
}

CASE(routes, per_thread_forms, .modes = once) {
  const Gpu gpu = Gpu().in_stream(per_thread_stream);
  require_hooked(gpu, find("cuMemcpyDtoH", 12000, per_thread_forms),
                 find("cuMemcpyHtoD", 12000, per_thread_forms));
  require_hooked(gpu, dlsym(driver_handle(), "cuMemcpyDtoH_v2_ptds"),
                 dlsym(driver_handle(), "cuMemcpyHtoD_v2_ptds"));
}

CASE(routes, agree_on_each_version_of_a_function, .modes = once) {
  start_driver();
  const auto exported = [](const char* name) { return dlsym(driver_handle(), name); };
  REQUIRE(find("cuMemcpyHtoD") == exported("cuMemcpyHtoD_v2"));
  REQUIRE(find("cuMemcpyAsync", 12000, per_thread_forms) == exported("cuMemcpyAsync_ptsz"));
  REQUIRE(find("cuCtxCreate", 3020) == exported("cuCtxCreate_v2"));
  REQUIRE(find("cuCtxCreate", 11040) == exported("cuCtxCreate_v3"));
  REQUIRE(find("cuGetProcAddress", 11030) == exported("cuGetProcAddress"));
  REQUIRE(find("cuGetProcAddress", 12000) == exported("cuGetProcAddress_v2"));
  REQUIRE(!find("cuMemcpyBatchAsync", 12000) && !find("cuNoSuchFunction") && !exported("cuNoSuchFunction"));
}

// gpuvm hooks it, but this driver is without it.
CASE(routes, find_nothing_that_the_driver_lacks, .modes = once & mock_only) {
  REQUIRE(dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL));
  for (void* library : {RTLD_DEFAULT, driver_handle()}) REQUIRE(!dlsym(library, "cuMemcpyAtoA_v2"));
}

CASE(no_driver, dlsym_finds_nothing, .modes = once & mock_only) {
  for (void* library : {RTLD_DEFAULT, RTLD_NEXT, dlopen(nullptr, RTLD_NOW)}) require_absent(library);
}

CASE(no_driver, a_local_one_stays_hidden, .modes = once) {
  Gpu().defer(1);
  require_absent(RTLD_DEFAULT);
}

CASE(no_driver, weak_references_of_a_program_are_null, .modes = once & mock_only) {
  become("lib/helpers/probes_weakly");
}
CASE(no_driver, weak_references_of_a_plugin_are_null, .modes = once & mock_only) {
  run_plugin("libweak_plugin.so");
}
CASE(routes, weak_references, .modes = once, .preload_after = "libcuda.so.1") {
  become("lib/helpers/probes_weakly");
}

CASE(no_device, calls_give_the_drivers_errors, .modes = mock_only, .environment = "MOCK_CUDA_NO_DEVICE=1") {
  const Words words = fill(heap_words(array_bytes), 1);
  REQUIRE_THAT(try_cuda("cuInit", 0U), ==, no_device);
  REQUIRE_THAT(try_cuda("cuMemcpyDtoH_v2", words.data(), Address{1} << 47, array_bytes), ==, not_initialized);
  REQUIRE(holds(words, 1));
}

CASE(unknown_functions, keep_only_what_they_are_given, .modes = mock_only, .says = "cuMockNovelty") {
  call_novelty(dlsym(driver_handle(), "cuMockNovelty"));
}

CASE(unknown_functions, from_get_proc_address_too, .modes = once & mock_only, .says = "cuMockNovelty") {
  call_novelty(find("cuMockNovelty", 13000));
}

CASE(unknown_functions, keep_an_array_whose_first_page_is_locked, .modes = mock_only, .says = "cuMockNovelty") {
  const Gpu gpu;
  const auto novelty = reinterpret_cast<Novelty>(dlsym(driver_handle(), "cuMockNovelty"));
  const Words source = fill(heap_words(gpu.bytes), 1);
  REQUIRE(mlock(gpu.words.data(), 1) == 0);
  REQUIRE_THAT(novelty(gpu.words.data(), source.data(), 0, 0, 0, 0, 0, gpu.bytes), ==, success);
  require_only_words_kept(gpu, gpu.words);
}

CASE(stepping_down, not_for_the_export_table, .modes = once) {
  const Gpu gpu;
  const void* table = nullptr;
  const std::array<char, 16> no_such_table{};
  REQUIRE(try_cuda("cuGetExportTable", &table, &no_such_table) != success);
  REQUIRE(holds(gpu.defer(1), 1));
}

CASE(stepping_down, not_for_the_toolkits_libraries, .modes = once & mock_only) {
  const Gpu gpu;
  for (const char* library : {"libcudart.so", "libnccl.so", "libcufile.so"}) {
    gpu.defer(1);
    REQUIRE_MOVES_AT_MOST(0, load(library));
  }
  REQUIRE(holds(gpu.words, 1) && holds(gpu.defer(2), 2));
}

CASE(stepping_down, not_for_a_runtime_that_is_there_from_the_start, .modes = once & mock_only,
     .preload_after = "helpers/libcudart.so") {
  REQUIRE(holds(Gpu().defer(1), 1));
}
