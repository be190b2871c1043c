// What mpirun, srun or torchrun has told this process about its job.
#pragma once

#include <cstdint>
#include <optional>

namespace gpuvm::os {

struct Placement {
  std::optional<unsigned> rank;  // none in a job of one process
  unsigned local_ranks = 1;      // on this machine
  bool has_mpi_peers = false;    // MPI, if it is started, will find other processes
  uint64_t job_hash = 0;         // of the launcher's name for the job, if it gives one
  int hydra_socket = -1;

  static Placement from_environment();
};

// As the process started: Open MPI gives a lone process a launcher's variables later. Async-signal-safe.
const Placement& placement();

// The same in the ranks on one machine, and most likely another in any other job there.
uint64_t job_identity();

// While set, this thread is in a call such as MPI_Init, for which gpuvm has stepped down if there are peers.
inline constinit thread_local bool opens_known_transport = false;

}  // namespace gpuvm::os
