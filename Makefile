# make demo    run the Jacobi solver on 4 ranks; installs nothing
# make test    install what the tests need, and run them on shared memory and libfabric
# README.md describes the other targets.

TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/methane-tools
LINT := $(TOOLS)/lint/bin/golangci-lint
FABRIC2 := $(TOOLS)/fabric2-env/lib/libfabric.so.1
NEW_HEADERS := $(TOOLS)/headers/include

# The packages whose tests follow the transport in the environment.
SUITE := ./mpi/... ./examples/... ./tests
# Their cases that only a full run has, and that depend on the transport.
LARGE := -run 'OwnModule|FourGibibytes' ./tests
NETWORK := METHANE_SHM=0
RXM := $(NETWORK) FI_PROVIDER='tcp;ofi_rxm'
# Two packages at a time: their ranks spin, and some move gibibytes. make lint runs vet.
GOTEST := go test -count=1 -p 2 -vet=off -timeout 20m

.PHONY: build demo test test-netmods test-cluster test-verbs test-filesystems lint soak fuzz bench bench-plot sweep bench-calls packages tools

build:
	go build -tags '$(TAGS)' -o bin/ ./cmd/mpiexec ./cmd/mpiinfo ./cmd/mpibench

demo:
	go build -tags '$(TAGS)' -o bin/ ./cmd/mpiexec ./examples/jacobi
	bin/mpiexec -n 4 bin/jacobi

packages:
	tests/packages git gcc libc6-dev libfabric-dev libucx-dev libpmix-dev iproute2 nftables uidmap g++ cmake pkg-config python3

test: packages
	$(GOTEST) ./...
	$(GOTEST) -race -short ./...
	$(RXM) $(GOTEST) -race -short $(SUITE)
	$(RXM) $(GOTEST) $(LARGE)
	$(RXM) GOEXPERIMENT=cgocheck2 $(GOTEST) -short -run 'BuffersSurvive|EverySize|RandomTraffic' ./mpi

test-netmods: packages $(FABRIC2) $(NEW_HEADERS)
	tests/headers/run $(NEW_HEADERS)
	$(NETWORK) METHANE_NETMOD=tcp $(GOTEST) -short $(SUITE)
	$(NETWORK) METHANE_NETMOD=tcp $(GOTEST) -run FourGibibytes ./tests
	$(NETWORK) FI_PROVIDER=tcp LD_LIBRARY_PATH=$(dir $(FABRIC2)) $(GOTEST) -short ./netmod/ofi $(SUITE)
	$(NETWORK) FI_PROVIDER=tcp LD_LIBRARY_PATH=$(dir $(FABRIC2)) $(GOTEST) -run FourGibibytes ./tests
	$(NETWORK) UCX_TLS=tcp,self $(GOTEST) -short ./netmod/... $(SUITE)
	$(NETWORK) UCX_TLS=tcp,self $(GOTEST) -run FourGibibytes ./tests

test-cluster:
	tests/cluster/install
	$(GOTEST) -tags cluster ./tests/cluster

test-verbs:
	tests/verbs/run

test-filesystems:
	tests/filesystems/run

lint: packages $(LINT)
	$(LINT) run --build-tags cluster,abi,wide ./...
	go vet ./...
	go vet -tags cluster,abi,wide ./...
	go vet -tags noofi ./...
	CGO_ENABLED=0 go vet ./...
	CGO_ENABLED=0 GOARCH=arm64 go build ./...
	CGO_ENABLED=0 GOOS=darwin go vet ./...

soak: packages
	METHANE_SOAK=1 $(GOTEST) -timeout 3h ./mpi ./tests
	METHANE_SOAK=1 $(RXM) $(GOTEST) -timeout 1h -run 'Histories|MemoryIsFlat' ./tests

FUZZTIME ?= 30s

fuzz:
	grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while read -r file name; do \
		go test -tags '$(TAGS)' -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) "$${file%/*}" || exit; \
	done

bench: packages
	bench/compare $(ROWS)

SIZES := 8 64 512 4096 16384 32768 65536 262144 1048576 4194304 16777216

bench-plot: packages
	tests/packages python3-matplotlib
	mkdir -p bin
	-bench/compare --rounds 3 --times bin/pingpong.tsv $(SIZES:%=node/pingpong:%)
	bench/plot bin/pingpong.tsv bin/pingpong.png

# It draws even if a call is short of the goal, and fails after.
sweep: packages
	tests/packages python3-matplotlib
	bench/sweep $(ROWS); status=$$?; bench/heatmap bin/sweep.tsv bin/sweep.png && exit $$status

bench-calls: packages
	bench/calls $(ROWS)

$(LINT):
	micromamba create -qy -p $(TOOLS)/lint --override-channels -c conda-forge golangci-lint=2.12.2

# It needs the RDMA libraries beside it, which are newer than the system's.
$(FABRIC2):
	micromamba create -qy -p $(TOOLS)/fabric2-env --override-channels -c conda-forge 'libfabric>=2'

# conda-forge has the headers of libfabric 2 only in this package.
$(NEW_HEADERS):
	micromamba create -qy -p $(TOOLS)/headers --no-deps --override-channels -c conda-forge mvapich=4.1 ucx=1.22

-include install.mk dist.mk

# All that lint and the suites install, so that a user who may not install can run them.
tools: packages $(LINT) $(FABRIC2) $(NEW_HEADERS) $(MPICC_ABI)
