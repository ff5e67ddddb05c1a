// Reuses addresses under MPI. The two ranks swap their buffers' bytes.
#include <mpi.h>

#include "reuse.hpp"

int main(int count, char** words) {
  MPI_Init(&count, &words);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  reuse::try_each_way([other = 1 - rank](char* from, char* to) {
    MPI_Sendrecv(from, reuse::size, MPI_CHAR, other, 0, to, reuse::size, MPI_CHAR, other, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
  MPI_Finalize();
}
