SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
COMMIT := $(shell git describe --always --dirty 2>/dev/null)
LINTER_VERSION := v2.15.0
LINTER := .tools/golangci-lint-$(LINTER_VERSION)
TYPESCRIPT_VERSION := 7.1.2
BIOME_VERSION := 2.6.11
WEB_TOOLS := .tools/web-$(TYPESCRIPT_VERSION)-$(BIOME_VERSION)
# SEED=0 gives the property tests new inputs on each run.
SEED ?= 1
# Tests are compiled as you and run as root. There, a missing prerequisite fails instead of skipping.
AS_ROOT := $(SUDO) env "PATH=$(PATH):/usr/sbin:/sbin" LIGHTPATH_TEST_STRICT=1 RAPID_SEED=$(SEED)
FUZZ_TIME ?= 30s

.PHONY: build demo test lint generate bench soak fuzz prerequisites

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-X lightpath/internal/cli.commit=$(COMMIT)' -o bin/lightpath ./cmd/lightpath

demo: build
	$(SUDO) bin/lightpath demo

test: build lint
	go test -race -count=1 -p 1 -parallel 3 -timeout 40m -exec '$(AS_ROOT)' ./...

lint: prerequisites $(LINTER) $(WEB_TOOLS)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	$(LINTER) run
	shellcheck .ci/run tools/*.sh docs/examples/*.sh
	.tools/node_modules/.bin/tsc -p internal/controller/web
	cd internal/controller/web && "$(CURDIR)/.tools/node_modules/.bin/biome" ci --error-on-warnings --colors=off
	go mod tidy -diff
	tools/generate.sh --check

generate: prerequisites
	tools/generate.sh

# BENCH names some of the suites; `make bench BENCH=-h` lists them.
bench: build prerequisites
	go build -o bin/bench ./bench
	$(AS_ROOT) bin/bench -binary bin/lightpath $(BENCH)

soak: build prerequisites
	go test -count=1 -timeout 3h -v -run Soak -exec '$(AS_ROOT) LIGHTPATH_SOAK=full' ./e2e

fuzz:
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' internal | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZ_TIME) "./$$(dirname "$$file")" || exit 1; done

prerequisites:
	@$(SUDO) tools/prerequisites.sh

$(WEB_TOOLS): | prerequisites
	npm install --silent --prefix .tools --no-package-lock --no-save typescript@$(TYPESCRIPT_VERSION) @biomejs/biome@$(BIOME_VERSION)
	touch $@

$(LINTER):
	@echo "Installing golangci-lint $(LINTER_VERSION) into .tools"
	GOBIN="$(CURDIR)/.tools" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
	mv .tools/golangci-lint $@
