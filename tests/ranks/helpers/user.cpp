// A library that is linked with MPI and UCX.
extern "C" {

int MPI_Init();  // NOLINT(readability-identifier-naming): the standard's name.
int ucp_init_version();

// Not tail calls, so that the caller is this library.
bool start_mpi() { return MPI_Init() == 0; }
bool start_ucx() { return ucp_init_version() == 0; }
}
