// mpi_alltoall BYTES UNTIMED CALLS, under mpirun: every rank sends BYTES to every rank, first
// UNTIMED times and then CALLS times. Prints the slowest rank's mean time for one of those. MPI's
// default error handler ends the job, so return values need no checks.
#include <mpi.h>

#include <cstdint>

#include "measure.hpp"

namespace weft::bench {
namespace {

class Exchange {
 public:
  explicit Exchange(int words) : words_(words) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    outgoing_.resize(static_cast<std::size_t>(words) * ranks_);
    incoming_.resize(outgoing_.size());
  }

  bool is_first_rank() const { return rank_ == 0; }

  /// Each block ends with its sender, receiver and call, so that a lost or stale one cannot pass.
  void call() {
    ++calls_;
    for (int other = 0; other < ranks_; ++other) outgoing_[last_of(other)] = stamp(rank_, other);
    MPI_Alltoall(outgoing_.data(), words_, MPI_UINT64_T, incoming_.data(), words_, MPI_UINT64_T,
                 MPI_COMM_WORLD);
    for (int other = 0; other < ranks_; ++other) {
      require(incoming_[last_of(other)] == stamp(other, rank_), "a block is wrong");
    }
  }

 private:
  std::size_t last_of(int block) const { return static_cast<std::size_t>(block + 1) * words_ - 1; }
  std::uint64_t stamp(int from, int to) const { return (calls_ * ranks_ + from) * ranks_ + to; }

  int words_;
  int rank_ = 0;
  int ranks_ = 0;
  std::uint64_t calls_ = 0;
  std::vector<std::uint64_t> outgoing_;
  std::vector<std::uint64_t> incoming_;
};

void measure_all_to_all(int words, int warm_up_calls, int calls) {
  Exchange exchange(words);
  for (int call = 0; call < warm_up_calls; ++call) exchange.call();
  MPI_Barrier(MPI_COMM_WORLD);
  const auto start = Clock::now();
  for (int call = 0; call < calls; ++call) exchange.call();
  const double mine = seconds_since(start);
  double slowest = 0;
  MPI_Reduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
  if (exchange.is_first_rank()) std::printf("milliseconds %.5f\n", slowest / calls * 1e3);
}

}  // namespace
}  // namespace weft::bench

int main(int count, char** arguments) {
  const int bytes = count == 4 ? std::atoi(arguments[1]) : 0;
  const int untimed = count == 4 ? std::atoi(arguments[2]) : 0;
  const int calls = count == 4 ? std::atoi(arguments[3]) : 0;
  if (bytes <= 0 || bytes % sizeof(std::uint64_t) != 0 || calls <= 0) {
    std::fputs("usage: mpi_alltoall BYTES UNTIMED CALLS, where BYTES is a multiple of 8\n", stderr);
    return 2;
  }
  MPI_Init(&count, &arguments);
  weft::bench::measure_all_to_all(bytes / static_cast<int>(sizeof(std::uint64_t)), untimed, calls);
  MPI_Finalize();
}
