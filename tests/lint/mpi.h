// What the MPI sample and tests use, so that clang-tidy can read them on a machine without MPI. Nothing is
// built with it.
#pragma once

enum { MPI_COMM_WORLD, MPI_THREAD_FUNNELED, MPI_UNSIGNED };
#define MPI_STATUS_IGNORE nullptr

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided);
int MPI_Init(int* argc, char*** argv);
int MPI_Finalize();
int MPI_Abort(int communicator, int status);
int MPI_Comm_rank(int communicator, int* rank);
int MPI_Comm_size(int communicator, int* size);
int MPI_Sendrecv(const void* outgoing, int outgoing_count, int outgoing_type, int to, int outgoing_tag,
                 void* incoming, int incoming_count, int incoming_type, int from, int incoming_tag,
                 int communicator, void* status);
