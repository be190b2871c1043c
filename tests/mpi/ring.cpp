// Each rank passes its results on to the next, in messages that MPI reads straight from the sender's memory.
// mpi_ring early|late says when MPI starts. Without gpuvm, only the values are checked.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "support/harness/scene.h"

using namespace support;

namespace {

int rank = 0, ranks = 1;

void start_mpi() {
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

int previous() { return (rank + ranks - 1) % ranks; }

void pass_on(ConstWords out, Words in) {
  MPI_Sendrecv(out.data(), array_words, MPI_UNSIGNED, (rank + 1) % ranks, 0, in.data(), array_words,
               MPI_UNSIGNED, previous(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

Words allocate() { return {static_cast<Word*>(malloc(array_bytes)), array_words}; }

// Only the device and MPI touch the arrays.
void frame(const Scene& scene, Word step) {
  const Words out = allocate(), in = allocate();
  scene.fill(scene.data, step + rank);
  scene.download(out, scene.data);
  pass_on(out, in);
  scene.upload(scene.data, in);
  REQUIRE(scene.holds(scene.data, step + previous()));
  free(out.data()), free(in.data());
}

}  // namespace

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  const bool is_late = argv[1] == std::string("late");
  if (!is_late) start_mpi();
  const Scene scene;
  if (is_late) {
    const Words in = scene.produce(heap_words(array_bytes), 2);
    scene.defer(1);
    start_mpi();
    pass_on(scene.words, in);
    REQUIRE(holds(in, 1));
  }
  constexpr Word warm_up = 4, steps = 4;
  for (Word step = 0; step < warm_up; ++step) frame(scene, 10 * step);
  const Counters before = Counters::now();
  for (Word step = 0; step < steps; ++step) frame(scene, 100 + 10 * step);
  const Counters counted = before.since();
  if (under_gpuvm() && ranks > 1) {
    REQUIRE_THAT(counted.deferred + counted.faults, ==, 0);
#ifndef MPI_IS_STATIC
    REQUIRE_THAT(counted.pinned, >=, 2 * array_bytes * steps);
#endif
  }
  if (ranks == 1) REQUIRE_IF_LAZY(counted.deferred, >=, steps);
  printf("rank %d of %d is right\n", rank, ranks);
  MPI_Finalize();
}
