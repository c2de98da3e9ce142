// MPI's all-reduce of floats, checked and timed as `gangway bench` does it. Each argument is
// BYTES:CALLS, and gives a line with the bytes and the microseconds per call.

#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <vector>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int argument = 1; argument < argc; ++argument) {
    int bytes = 0;
    int calls = 0;
    if (std::sscanf(argv[argument], "%d:%d", &bytes, &calls) != 2 || bytes < 4 || calls < 1)
      MPI_Abort(MPI_COMM_WORLD, 2);
    const std::vector input(bytes / sizeof(float), static_cast<float>(2 * rank + 1));
    std::vector output(input.size(), -1.0F);
    const auto repeat = [&](int times) {
      for (int call = 0; call < times; ++call) {
        MPI_Allreduce(input.data(), output.data(), static_cast<int>(input.size()), MPI_FLOAT,
                      MPI_SUM, MPI_COMM_WORLD);
      }
    };
    repeat(5);
    if (std::ranges::count(output, static_cast<float>(ranks * ranks)) != std::ssize(output))
      MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    repeat(calls);
    if (rank == 0) std::printf("%d %.2f\n", bytes, (MPI_Wtime() - start) / calls * 1e6);
  }
  MPI_Finalize();
}
