# make dist        build dist/methane-VERSION-OS-ARCH.tar.gz from the last commit; GOARCH chooses the machine
# make test-arm64  run the shared-memory tests for arm64 under QEMU

GO ?= go

.PHONY: dist test-arm64

# The archive is the source, with static commands in bin/.
dist:
	set -eu; \
	version=$${VERSION:-$$(git describe --tags --always)}; \
	name=methane-$$version-$$($(GO) env GOOS)-$$($(GO) env GOARCH); \
	stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; \
	git archive --prefix="$$name/" -o "$$stage/source.tar" HEAD; \
	tar -C "$$stage" -xf "$$stage/source.tar"; \
	CGO_ENABLED=0 $(GO) -C "$$stage/$$name" build -trimpath -buildvcs=false -o bin/ \
		-ldflags "-X $$($(GO) list -m)/internal/version.stamped=$$version" ./cmd/mpiexec ./cmd/mpiinfo ./cmd/mpibench; \
	mkdir -p dist; \
	tar -C "$$stage" --owner=0 --group=0 -czf "dist/$$name.tar.gz" "$$name"

# QEMU ignores a limit on addresses.
test-arm64:
	tests/packages qemu-user
	CGO_ENABLED=0 GOARCH=arm64 $(GOTEST) -short -skip LimitOnAddresses -exec '$(CURDIR)/tests/qemu-arm64' ./shmmod ./mpi
