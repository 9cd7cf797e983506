//go:build cgo

/* Functions that MPI 3.0 removed. They are not in mpi.h, but old programs that call them
 * undeclared link against MPICH's build of the standard ABI, and so must find them here. */
#include "entry.h"

int PMPI_Get_address(word, word), PMPI_Type_get_extent(word, word *, word *);
int PMPI_Comm_create_errhandler(word, word), PMPI_Comm_get_errhandler(word, word), PMPI_Comm_set_errhandler(word, word);
int PMPI_Type_create_hvector(int, int, word, word, word);
int PMPI_Type_create_hindexed(int, word, word, word, word), PMPI_Type_create_struct(int, word, word, word, word);

EXPORT(int, Address, (word a, word b)) { return PMPI_Get_address(a, b); }
EXPORT(int, Errhandler_create, (word a, word b)) { return PMPI_Comm_create_errhandler(a, b); }
EXPORT(int, Errhandler_get, (word a, word b)) { return PMPI_Comm_get_errhandler(a, b); }
EXPORT(int, Errhandler_set, (word a, word b)) { return PMPI_Comm_set_errhandler(a, b); }
EXPORT(int, Type_hvector, (int a, int b, word c, word d, word e)) { return PMPI_Type_create_hvector(a, b, c, d, e); }
EXPORT(int, Type_hindexed, (int a, word b, word c, word d, word e)) { return PMPI_Type_create_hindexed(a, b, c, d, e); }
EXPORT(int, Type_struct, (int a, word b, word c, word d, word e)) { return PMPI_Type_create_struct(a, b, c, d, e); }
EXPORT(int, Type_lb, (word type, word *lb)) { return PMPI_Type_get_extent(type, lb, &(word){0}); }
EXPORT(int, Type_extent, (word type, word *extent)) { return PMPI_Type_get_extent(type, &(word){0}, extent); }

EXPORT(int, Type_ub, (word type, word *ub)) {
    word lb;
    int code = PMPI_Type_get_extent(type, &lb, ub);
    if (code == 0)
        *ub += lb;
    return code;
}
