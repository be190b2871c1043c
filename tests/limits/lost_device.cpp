// A device that fails while it has the only copy of a result.
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "mock_gpu/driver.h"
#include "support/harness/scene.h"

using namespace support;

static Scene with_lost_result() {
  mock_gpu::choose();
  const Scene scene;
  scene.defer(1);
  mock_gpu::controls().fails = [](mock_gpu::Call call) { return call == mock_gpu::transfer; };
  return scene;
}

CASE(lost_result, that_nobody_reads_lets_the_program_fork_release_and_exit, .modes = mode::lazy_remap) {
  const Scene scene = with_lost_result();
  const pid_t child = fork();
  if (child == 0) _exit(0);
  require_success(child);
  scene.release();
  REQUIRE_THAT(Counters::now().downloaded, <=, edge_bytes);
}

CASE(lost_result, that_nobody_reads_lets_an_allocation_fail, .modes = mode::lazy_remap) {
  with_lost_result();
  REQUIRE(mmap(nullptr, size_t{1} << 60, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
}

CASE(lost_result, is_not_handed_out_after_its_context, .modes = mode::lazy_remap,
     .says = " is lost: ", .dies_of = SIGABRT) {
  const Scene scene = with_lost_result();
  scene.release();
  REQUIRE(holds(scene.words, 1));
}
