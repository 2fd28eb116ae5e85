#include <stdlib.h>

long *ledger_open(long entries) {
    return calloc(entries, sizeof(long)); // @alloc:finalized @alloc:adopted
}

void ledger_close(long *ledger) {
    free(ledger); // @free:finalized @free:adopted
}

long ledger_last(const long *ledger, long entries) {
    return ledger[entries - 1]; // @access:finalized @access:temporary @access:crash @access:package
}

/* Has an argument in every register that can hold one, and two on the stack. */
double ledger_mix(long a, long b, long c, long d, long e, long f, long g, double p, double q, double r, double s,
                  double t, double u, double v, double w, double x) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + p + 2 * q + 3 * r + 4 * s + 5 * t + 6 * u + 7 * v +
           8 * w + 9 * x;
}

long ledger_each(long (*visit)(long), long count) {
    long sum = 0;
    while (count--)
        sum += visit(count);
    return sum;
}

long ledger_version = 7;
