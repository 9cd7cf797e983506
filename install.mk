# make install PREFIX=/opt/methane
#
# Installs the commands, the C library, its header and compiler wrappers, and a pkg-config
# file. DESTDIR stages the same tree elsewhere.

PREFIX ?= /usr/local
GO ?= go

# The program's signal handlers may run on a goroutine's stack, so that must not shrink.
# Go must not send signals to the program's threads, or object to MPI_BOTTOM's arithmetic.
ABI_RUNTIME = gcshrinkstackoff=1,asyncpreemptoff=1,invalidptr=0
ABI_LDFLAGS = -X runtime.godebugDefault=$(ABI_RUNTIME) -extldflags=-Wl,-soname,libmpi_abi.so.1

# The paths go through the environment, so that the shell takes them as text.
install install-c: export ROOT = $(DESTDIR)$(PREFIX)

.PHONY: install install-c

install: install-c
	$(GO) build -tags '$(TAGS)' -o "$$ROOT/bin/" ./cmd/mpiinfo ./cmd/mpibench

# All that a C program needs.
install-c:
	mkdir -p "$$ROOT/bin" "$$ROOT/include" "$$ROOT/lib/pkgconfig"
	$(GO) build -tags '$(TAGS)' -o "$$ROOT/bin/" ./cmd/mpiexec
	CGO_ENABLED=1 $(GO) build -tags '$(TAGS)' -buildmode=c-shared -ldflags '$(ABI_LDFLAGS)' -o "$$ROOT/lib/libmpi_abi.so.1" ./cmd/libmpi_abi
	rm -f "$$ROOT/lib/libmpi_abi.so.h"
	ln -sf libmpi_abi.so.1 "$$ROOT/lib/libmpi_abi.so"
	GOOS= GOARCH= $(GO) run ./cabi/gen -header > "$$ROOT/include/mpi.h"
	install -m 755 cabi/install/mpicc "$$ROOT/bin/mpicc"
	install -m 755 cabi/install/mpicc "$$ROOT/bin/mpicxx"
	install -m 644 cabi/install/methane.pc "$$ROOT/lib/pkgconfig/methane.pc"

# The C tests that need MPICH's build of the standard ABI, and CMake.
MPICC_ABI ?= $(TOOLS)/mpich/bin/mpicc_abi

.PHONY: test-abi

test-abi: packages $(MPICC_ABI)
	MPICC_ABI='$(MPICC_ABI)' $(GOTEST) -tags abi -run 'MPICH|Reference|Throw|PkgConfig|CMake|OutputOutlasts' ./tests/abi

$(TOOLS)/mpich/bin/mpicc_abi:
	micromamba create -qy -p $(TOOLS)/mpich --override-channels -c conda-forge mpich=5.0.2
