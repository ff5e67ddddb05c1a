# Building Weft itself needs no MPI.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  add_executable(mpi_alltoall peers/mpi_alltoall.cpp)
  target_link_libraries(mpi_alltoall PRIVATE MPI::MPI_CXX)
  add_dependencies(bench_peers mpi_alltoall)
endif()
