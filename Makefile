SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
COMMIT := $(shell git describe --always --dirty 2>/dev/null)
LINTER_VERSION := v2.15.0
LINTER := .tools/golangci-lint-$(LINTER_VERSION)
TYPESCRIPT_VERSION := 7.1.2
BIOME_VERSION := 2.6.11
WEB_TOOLS := .tools/web-$(TYPESCRIPT_VERSION)-$(BIOME_VERSION)
STOCK_KERNEL := .tools/stock-kernel
IMAGE := dist/lightpath-image.tar
# The upgrade that is tested starts from this commit.
RELEASE := 04273ec
# A source archive or a shallow clone lacks it.
HAS_RELEASE := $(shell git rev-parse --quiet --verify '$(RELEASE)^{commit}' 2>/dev/null)
RELEASE_PACKAGE := .tools/lightpath-$(RELEASE).deb
ARCHS := amd64 arm64
# SEED=0 gives the property tests new inputs on each run.
SEED ?= 1
# Tests are compiled as you and run as root. There, a missing prerequisite fails instead of skipping.
AS_ROOT := $(SUDO) env "PATH=$(PATH):/usr/sbin:/sbin" LIGHTPATH_TEST_STRICT=1 "LIGHTPATH_STOCK_KERNEL=$(CURDIR)/$(STOCK_KERNEL)" RAPID_SEED=$(SEED) \
	"LIGHTPATH_IMAGE=$(CURDIR)/$(IMAGE)"
FUZZ_TIME ?= 30s
# The tests of these start no goroutines, and the race detector would make them ten times as slow.
ARITHMETIC := $(addprefix lightpath/internal/,agent/core agent/datapath agent/graph agent/relay agent/guests agent/mesh agent/peer agent/placement agent/reach \
	agent/tally agent/overview agent/picture \
	agent/shaper controller/reconcile fabric health measure/diagnose measure/dropin measure/latency measure/oneway schedule)
# These lab tests keep each daemon's goroutines the busiest, and so run under the race detector. `make race` runs all there.
RACED := ^Test(SoakRandomFaults|PauseAndResume|TheKeyChanges|ClassesAreEnforced|AmongManyGuests|PortAutoTakes
RACED := $(RACED)|TheStandbyTakesOver|TheAPIDescribesItself|ATopologyIsApplied|SeveralHostsAndClients|SitesAtOnce)
NFPM_VERSION := v2.48.0
NFPM := .tools/nfpm-$(NFPM_VERSION)
# The commit's time makes a later package an upgrade.
VERSION ?= 0.1.$(or $(shell TZ=UTC git log -1 --format=%cd --date=format-local:%Y%m%d%H%M 2>/dev/null),0)
BUILD := CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags '-s -w -X lightpath/internal/daemon.version=$(VERSION) -X lightpath/internal/daemon.commit=$(COMMIT)'
PACKAGES := "LIGHTPATH_RELEASE_PACKAGE=$(CURDIR)/$(RELEASE_PACKAGE)" "LIGHTPATH_PACKAGE=$(CURDIR)/dist/lightpath-$(VERSION)-linux-amd64.deb"
PREFIX ?= /usr/local
TARGET := $(DESTDIR)$(PREFIX)
ON_SYSTEM := $(filter /usr /usr/local,$(TARGET))
INSTALL_SUDO = $(shell mkdir -p '$(TARGET)' 2>/dev/null && test -w '$(TARGET)' || echo $(SUDO))

.PHONY: build demo quick test debian lint generate bench soak fuzz prerequisites manuals install uninstall binaries package image chart race

build:
	$(BUILD) -o bin/lightpath ./cmd/lightpath

demo: build
	$(SUDO) bin/lightpath demo

# Tests that need root skip themselves. Go's cache spares those of packages that have not changed.
quick: lint
	LIGHTPATH_TEST_QUICK=1 RAPID_SEED=$(SEED) go test ./...

test: build lint package image
	packaging/test.sh $(SUDO) env "PATH=$(PATH):/usr/sbin:/sbin"
	go test -vet=off -count=1 -exec '$(AS_ROOT)' $(ARITHMETIC)
	go test -vet=off -race -count=1 -exec '$(AS_ROOT)' $(filter-out $(ARITHMETIC) lightpath/e2e,$(shell go list ./...))
	go test -vet=off -race -count=1 -parallel 3 -timeout 60m -run '$(RACED)' -exec '$(AS_ROOT)' ./e2e
	go test -vet=off -count=1 -parallel 4 -timeout 60m -skip '$(RACED)|^TestDebian' -exec '$(AS_ROOT)' ./e2e
	$(MAKE) --assume-old=package debian

race: prerequisites image
	go test -vet=off -race -count=1 -parallel 5 -timeout 60m -skip '^TestDebian' -exec '$(AS_ROOT)' ./e2e

# Emulation is too slow for the race detector. RUN names some of the tests.
debian: ARCHS := amd64
debian: prerequisites $(STOCK_KERNEL) $(if $(HAS_RELEASE),$(RELEASE_PACKAGE)) package
	$(if $(HAS_RELEASE),,@echo "SKIPPING TestDebianUnits: this checkout lacks the release, $(RELEASE); clone it with its history")
	go test -vet=off -count=1 -parallel 1 -timeout 60m -run '^TestDebian$(RUN)' $(if $(HAS_RELEASE),,-skip Units) \
		-exec '$(AS_ROOT) $(PACKAGES)' ./e2e

lint: prerequisites $(LINTER) $(WEB_TOOLS)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	$(LINTER) run
	shellcheck .ci/run tools/*.sh packaging/*.sh docs/examples/*.sh internal/lab/stock/*.sh
	.tools/node_modules/.bin/tsc -p internal/web
	cd internal/web && "$(CURDIR)/.tools/node_modules/.bin/biome" ci --error-on-warnings --colors=off
	go mod tidy -diff
	tools/generate.sh --check
	tools/plain.sh
	tools/dependencies.sh --check

manuals:
	rm -rf dist/manuals
	CGO_ENABLED=0 go run -trimpath ./packaging/manuals dist/manuals

install: build manuals
	packaging/stage.sh bin/lightpath dist/install '$(PREFIX)'
	$(INSTALL_SUDO) mkdir -p '$(TARGET)'
	$(INSTALL_SUDO) cp -R --remove-destination dist/install/. '$(TARGET)'
	$(if $(ON_SYSTEM),$(SUDO) mkdir -p /etc/lightpath && $(SUDO) packaging/postinstall.sh)

uninstall:
	$(if $(ON_SYSTEM),test ! -e '$(TARGET)/bin/lightpath' || $(SUDO) packaging/preremove.sh remove)
	cd '$(TARGET)' && $(INSTALL_SUDO) rm -rf bin/lightpath lib/systemd/system/lightpath-*.service lib/sysusers.d/lightpath.conf \
		share/doc/lightpath share/man/man1/lightpath*.1.gz share/bash-completion/completions/lightpath \
		share/zsh/*/_lightpath share/fish/vendor_completions.d/lightpath.fish
	$(if $(ON_SYSTEM),$(SUDO) packaging/postremove.sh)

binaries:
	for arch in $(ARCHS); do GOARCH=$$arch $(BUILD) -o dist/$$arch/lightpath ./cmd/lightpath || exit 1; done

package: binaries manuals $(NFPM)
	printf '%s\n' $(ARCHS) | xargs -P 2 -n 1 packaging/package.sh "$(CURDIR)/$(NFPM)" $(VERSION)

image: binaries
	packaging/image.sh $(IMAGE) $(VERSION) dist amd64 arm64

# This needs helm and Kubernetes' API server, which Debian lacks, so it is no part of `test`.
chart: prerequisites
	tools/chart.sh

generate: prerequisites
	tools/generate.sh
	tools/dependencies.sh

# BENCH names some of the suites; `make bench BENCH=-h` lists them.
bench: build prerequisites $(STOCK_KERNEL)
	@$(SUDO) tools/prerequisites.sh bench
	go build -o bin/bench ./bench
	$(AS_ROOT) bin/bench -binary bin/lightpath $(BENCH)

soak: build prerequisites
	go test -vet=off -count=1 -timeout 3h -v -run Soak -exec '$(AS_ROOT) LIGHTPATH_SOAK=full' ./e2e

fuzz:
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' internal | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZ_TIME) "./$$(dirname "$$file")" || exit 1; done

prerequisites:
	@$(SUDO) tools/prerequisites.sh

$(WEB_TOOLS): | prerequisites
	npm install --silent --prefix .tools --no-package-lock --no-save typescript@$(TYPESCRIPT_VERSION) @biomejs/biome@$(BIOME_VERSION)
	touch $@

$(STOCK_KERNEL): tools/stock-kernel.sh | prerequisites
	tools/stock-kernel.sh $@

$(RELEASE_PACKAGE): tools/release-package.sh | $(NFPM)
	tools/release-package.sh $(RELEASE) "$(CURDIR)/$(NFPM)" $@

$(LINTER):
	@echo "Installing golangci-lint $(LINTER_VERSION) into .tools"
	GOBIN="$(CURDIR)/.tools" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
	mv .tools/golangci-lint $@

$(NFPM):
	@echo "Installing nfpm $(NFPM_VERSION) into .tools"
	CGO_ENABLED=0 GOBIN="$(CURDIR)/.tools" go install -trimpath github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
	mv .tools/nfpm $@
