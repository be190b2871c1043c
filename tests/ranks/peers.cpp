// gpuvm steps down when a peer may first read the process's memory, and not before.
#include <sys/mman.h>

#include <cstdlib>

#include "ranks/suite.h"

using namespace support;

namespace {

constexpr const char* two_ranks = "OMPI_COMM_WORLD_RANK=1;OMPI_COMM_WORLD_SIZE=2";
constexpr const char* for_mpi = "stopped protecting memory: other MPI processes";

void require_lazy(const Scene& scene) {
  const Counters before = Counters::now();
  REQUIRE(holds(scene.produce(heap_words(array_bytes), 7), 7));
  REQUIRE_IF_LAZY(before.since().deferred, >, 0);
}

void require_stepped_down(const Scene& scene) {
  const Counters before = Counters::now();
  REQUIRE(holds(scene.produce(heap_words(array_bytes), 7), 7));
  REQUIRE_THAT(before.since().deferred + before.since().faults, ==, 0);
}

// A peer causes no fault.
template <class Start>
void require_synced_by(const Scene& scene, Start start) {
  scene.defer(1);
  start();
  const Counters before = Counters::now();
  REQUIRE(holds(scene.words, 1));
  REQUIRE_THAT(before.since().faults, ==, 0);
  require_stepped_down(scene);
}

void start_mpi_after_deferral() {
  void* const library = load_mock("libsolver.so");
  require_synced_by(Scene(), [&] { REQUIRE(call<bool>(library, "start_mpi")); });
}

void start_mpi_alone() {
  const Scene scene;
  scene.defer(1);
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(call<bool>(load_mock("libsolver.so"), "start_mpi")));
  REQUIRE(holds(scene.words, 1));
  require_lazy(scene);
}

}  // namespace

CASE(mpi, starts_after_deferral, .modes = on_any_device, .environment = two_ranks,
     .says = "gpuvm: rank 1: stopped protecting memory: other MPI processes") {
  start_mpi_after_deferral();
}

CASE(mpi, is_there_from_the_start, .modes = once, .environment = two_ranks,
     .preload_after = "helpers/network/libsolver.so", .says = for_mpi) {
  start_mpi_after_deferral();
}

CASE(mpi, under_hydra, .modes = once, .environment = "PMI_RANK=0;PMI_SIZE=2", .says = for_mpi) {
  start_mpi_after_deferral();
}

CASE(mpi, is_loaded_and_looked_up_after_deferral, .modes = once, .environment = two_ranks, .says = for_mpi) {
  require_synced_by(Scene(), [] { REQUIRE(call<int>(load_mock("libmpi.so"), "PMPI_Init") == 0); });
}

CASE(mpi, starts_before_the_device, .modes = once, .environment = two_ranks, .says = for_mpi) {
  REQUIRE(call<bool>(load_mock("libsolver.so"), "start_mpi"));
  require_stepped_down(Scene());
}

CASE(mpi, is_loaded_again, .modes = once, .environment = two_ranks, .says = for_mpi) {
  for (int time = 0; time < 3; ++time) REQUIRE(dlclose(load_mock("libsolver.so")) == 0);
  start_mpi_after_deferral();
}

// Without the toolchain's start files, a library does not tell gpuvm that it has been loaded.
CASE(mpi, that_cannot_be_watched_counts_as_started, .modes = once, .environment = two_ranks, .says = for_mpi) {
  require_synced_by(Scene(), [] { load_mock("libmpi-silent.so"); });
}

CASE(static_mpi, of_open_mpi, .modes = once, .environment = two_ranks, .says = "linked statically") {
  become("lib/helpers/network/holds_open_mpi");
}

CASE(static_mpi, of_mpich, .modes = once, .environment = "PMI_RANK=0;PMI_SIZE=2", .says = "linked statically") {
  become("lib/helpers/network/holds_mpich");
}

CASE(static_mpi, stays_lazy_alone, .modes = once) { become("lib/helpers/network/holds_mpich", "alone"); }

CASE(mpi, is_never_started, .modes = once, .environment = two_ranks) {
  load_mock("libsolver.so");
  require_lazy(Scene());
}

CASE(mpi, is_not_there_unless_loaded, .modes = once, .environment = two_ranks) {
  REQUIRE(!dlsym(RTLD_DEFAULT, "MPI_Init"));
  require_lazy(Scene());
}

CASE(mpi, without_a_launcher, .modes = once) { start_mpi_alone(); }

CASE(mpi, in_a_job_of_one, .modes = once,
     .environment = "PMIX_RANK=0;OMPI_COMM_WORLD_RANK=0;OMPI_COMM_WORLD_SIZE=1") {
  start_mpi_alone();
}

CASE(mpi, alone_in_a_worker_of_torchrun, .modes = once,
     .environment = "RANK=1;WORLD_SIZE=2;LOCAL_WORLD_SIZE=2") {
  start_mpi_alone();
}

CASE(mpi, spawns_peers, .modes = once, .says = for_mpi) {
  void* const library = load_mock("libmpi.so");
  REQUIRE(call<int>(library, "MPI_Init") == 0);
  require_synced_by(Scene(), [&] {
    REQUIRE_THAT(call<int>(library, "MPI_Comm_spawn_multiple", 1, 2, 4, 8, 16, 32, 64, 128, 256), ==, 511);
  });
}

CASE(ucx, is_used_directly, .modes = once, .says = "through UCX") {
  void* const library = load_mock("libsolver.so");
  require_synced_by(Scene(), [&] { REQUIRE(call<bool>(library, "start_ucx")); });
}

CASE(ucx, is_used_by_nccl, .modes = once, .environment = two_ranks) {
  const Scene scene;
  REQUIRE(call<bool>(load_mock("libnccl-net.so"), "start_ucx"));
  require_lazy(scene);
}

CASE(patches, see_what_free_unmaps, .modes = once) {
  void* const cache = load_mock("libucm.so");
  if (!call<bool>(cache, "patch_munmap")) skip("code cannot be patched here");
  require_lazy(Scene());
  void* const memory = malloc(64 * MiB);
  call<void>(cache, "register_address", memory);
  free(memory);
  REQUIRE(!call<bool>(cache, "is_registered"));
}

CASE(patches, leave_the_guard_in_front, .modes = once) {
  void* const cache = load_mock("libucm.so");
  if (!call<bool>(cache, "patch_munmap")) skip("code cannot be patched here");
  Scene scene;
  scene.words = mapped_words(array_bytes);
  call<void>(cache, "register_address", scene.defer(1).data());
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(munmap(scene.words.data(), array_bytes) == 0));
  REQUIRE(!call<bool>(cache, "is_registered"));
  scene.words = fill(mapped_words(array_bytes), 2);
  REQUIRE(scene.uploads_as(2));
}

CASE(patches, of_references_end_the_pool, .modes = once, .environment = "UCX_MEM_MMAP_HOOK_MODE=reloc",
     .says = "UCX takes over") {
  if (!call<bool>(load_mock("libucm.so"), "patch_munmap")) skip("code cannot be patched here");
  require_stepped_down(Scene());
}
