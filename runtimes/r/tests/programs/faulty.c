/* Each function has its bug if its last argument is TRUE. */
#include <R.h>
#include <Rinternals.h>
#include <stdlib.h>

SEXP count_up(SEXP length, SEXP bug) {
    int count = asInteger(length);
    SEXP numbers = PROTECT(allocVector(INTSXP, count)); /* @alloc:overrun */
    int *number = INTEGER(numbers), last = count - !asLogical(bug);
    for (int i = 0; i <= last; i++) number[i] = i; /* @access:overrun */
    UNPROTECT(1);
    return numbers;
}

SEXP pair(SEXP bug) {
    int protects = !asLogical(bug);
    SEXP first = allocVector(REALSXP, 3); /* @alloc:protect */
    double *values = REAL(first);
    if (protects) PROTECT(first);
    SEXP both = PROTECT(allocVector(VECSXP, 2)); /* @free:protect */
    for (int i = 0; i < 3; i++) values[i] = i;   /* @access:protect */
    SET_VECTOR_ELT(both, 0, first);
    /* setAttrib protects its arguments, so this is correct. */
    setAttrib(both, R_ClassSymbol, mkString("pair"));
    UNPROTECT(1 + protects);
    return both;
}

static double *kept;

SEXP keep(SEXP values, SEXP bug) {
    if (!asLogical(bug)) R_PreserveObject(values);
    kept = REAL(values);
    return R_NilValue;
}

SEXP first_kept(void) { return ScalarReal(kept[0]); } /* @access:kept */

SEXP call_back(SEXP function) {
    SEXP result = eval(PROTECT(lang1(function)), R_GlobalEnv);
    UNPROTECT(1);
    return result;
}

SEXP refuse(SEXP bug) {
    char *volatile scratch = asLogical(bug) ? R_Calloc(100, char) : R_alloc(100, 1); /* @alloc:refuse */
    scratch = NULL;
    Rf_error("refused");
}
