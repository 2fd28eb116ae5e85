/* With an argument, the odd ranks read a buffer that they have freed. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    volatile int *total = malloc(sizeof *total); /* @alloc */
    MPI_Allreduce(&rank, (int *)total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 0) printf("total %d\n", *total);
    free((void *)total);                    /* @free */
    if (argc > 1 && rank % 2) (void)*total; /* @access */
    return 0;
}
