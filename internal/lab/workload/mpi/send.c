// Rank 0 sends the given number of bytes to rank 1, which checks each of them.

#include <mpi.h>
#include <stdlib.h>

#define WORDS (1 << 18)

static unsigned block[WORDS];

int main(int argc, char **argv)
{
	int rank, wrong = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (unsigned first = 0, end = atol(argv[1]) / sizeof(*block); first < end; first += WORDS) {
		if (rank == 0) {
			for (unsigned i = 0; i < WORDS; i++)
				block[i] = first + i;
			MPI_Send(block, WORDS, MPI_UNSIGNED, 1, 0, MPI_COMM_WORLD);
		} else {
			MPI_Recv(block, WORDS, MPI_UNSIGNED, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
			for (unsigned i = 0; i < WORDS; i++)
				wrong |= block[i] != first + i;
		}
	}
	MPI_Finalize();
	return wrong;
}
