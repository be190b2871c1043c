// Stands in for an MPI library on top of UCX.
#include <cstdlib>

// NOLINTBEGIN(readability-identifier-naming): the standard's names.
extern "C" {

int ucp_init_version();

// Open MPI gives a lone process a launcher's variables.
int PMPI_Init() {
  setenv("PMIX_RANK", "0", 0);
  return ucp_init_version();
}
[[gnu::weak, gnu::alias("PMPI_Init")]] int MPI_Init();

int MPI_Comm_spawn_multiple(int a, int b, int c, int d, int e, int f, int g, int h, int i) {
  return a + b + c + d + e + f + g + h + i;
}
}
// NOLINTEND(readability-identifier-naming)
