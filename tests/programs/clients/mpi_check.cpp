// Moves data between MPI ranks in three ways and checks every element. MPI's default error
// handler ends the job, so return values need no checks.
#include <mpi.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

namespace {

using Element = std::uint64_t;
using Block = std::vector<Element>;

constexpr std::array sizes_in_bytes{8, 256, 8 << 10, 256 << 10, 8 << 20};

/// Differs by rank, position and size, so that misplaced or stale data cannot pass.
Element element(int rank, std::size_t index, int count) {
  return (Element{1} + rank) * 0x9E37'79B9'7F4A'7C15 / 64 + index * 1'000'003 + count;
}

class Rank {
 public:
  explicit Rank(int count) : count_(count), mine_(count) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    for (int index = 0; index < count; ++index) mine_[index] = element(rank_, index, count);
  }

  void point_to_point() {
    for (const int distance : {1, ranks_ / 2}) {
      Block got(count_);
      MPI_Sendrecv(mine_.data(), count_, MPI_UINT64_T, neighbour(distance), 0, got.data(), count_,
                   MPI_UINT64_T, neighbour(-distance), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      expect_block_of(neighbour(-distance), got);
    }
  }

  void collectives() {
    Block got = mine_;
    MPI_Bcast(got.data(), count_, MPI_UINT64_T, ranks_ - 1, MPI_COMM_WORLD);
    expect_block_of(ranks_ - 1, got);

    MPI_Allreduce(mine_.data(), got.data(), count_, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    expect(got, [&](std::size_t index) {
      Element sum = 0;
      for (int rank = 0; rank < ranks_; ++rank) sum += element(rank, index, count_);
      return sum;
    });

    const int share = count_ / ranks_;
    got.assign(share * ranks_, 0);
    MPI_Alltoall(mine_.data(), share, MPI_UINT64_T, got.data(), share, MPI_UINT64_T,
                 MPI_COMM_WORLD);
    expect(got, [&](std::size_t index) {
      return element(index / share, rank_ * share + index % share, count_);
    });
  }

  void one_sided() {
    Block exposed(count_);
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create(exposed.data(), count_ * sizeof(Element), sizeof(Element), MPI_INFO_NULL,
                   MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(mine_.data(), count_, MPI_UINT64_T, neighbour(1), 0, count_, MPI_UINT64_T, window);
    MPI_Win_fence(0, window);
    expect_block_of(neighbour(-1), exposed);

    Block got(count_);
    MPI_Get(got.data(), count_, MPI_UINT64_T, neighbour(2), 0, count_, MPI_UINT64_T, window);
    MPI_Win_fence(0, window);
    expect_block_of(neighbour(1), got);

    const Element one = 1;
    Element before = 0;
    MPI_Fetch_and_op(&one, &before, MPI_UINT64_T, 0, 0, MPI_SUM, window);
    MPI_Win_fence(0, window);
    const Element start = element(ranks_ - 1, 0, count_);
    wrong += before - start >= static_cast<Element>(ranks_);
    wrong += rank_ == 0 && exposed[0] != start + ranks_;
    MPI_Win_free(&window);
  }

  long wrong = 0;

 private:
  int neighbour(int distance) const { return (rank_ + ranks_ + distance) % ranks_; }

  void expect(const Block& got, auto expected) {
    for (std::size_t index = 0; index < got.size(); ++index) wrong += got[index] != expected(index);
  }
  void expect_block_of(int rank, const Block& got) {
    expect(got, [&](std::size_t index) { return element(rank, index, count_); });
  }

  int rank_ = 0;
  int ranks_ = 0;
  int count_;
  Block mine_;
};

long check(const char* name, void (Rank::*pattern)(), int largest) {
  long wrong = 0;
  for (const int bytes : sizes_in_bytes) {
    if (bytes > largest) break;
    Rank rank(bytes / static_cast<int>(sizeof(Element)));
    (rank.*pattern)();
    wrong += rank.wrong;
  }
  long total = 0;
  MPI_Allreduce(&wrong, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (rank == 0) {
    std::printf("%s: %d ranks, %d to %d bytes, %ld wrong\n", name, ranks, sizes_in_bytes.front(),
                largest, total);
  }
  return wrong;  // this rank's own count, since the total came through the code under test
}

}  // namespace

int main(int count, char** words) {
  MPI_Init(&count, &words);
  const int largest = count > 1 ? std::stoi(words[1]) : sizes_in_bytes.back();
  long wrong = check("point-to-point", &Rank::point_to_point, largest);
  wrong += check("collectives", &Rank::collectives, largest);
  wrong += check("one-sided", &Rank::one_sided, largest);
  MPI_Finalize();
  return wrong == 0 ? 0 : 1;
}
