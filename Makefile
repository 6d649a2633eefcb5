# CONTRIBUTING.md describes the targets.
MODULES := . servicegen/controllerruntime examples/operator internal/conformance
SUPPORTED := $(strip $(shell cat internal/apiserver/releases.txt))
OLDEST := $(firstword $(SUPPORTED))
NEWEST := $(lastword $(SUPPORTED))
KUBERNETES_VERSIONS ?= $(NEWEST) $(OLDEST)
# The newest version whose package has kube-proxy.
TRAFFIC_VERSION ?= $(filter 1.34.%,$(SUPPORTED))
FUZZTIME ?= 20s
BENCHCOUNT ?= 10

TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/svckit/tools
GOLANGCI_LINT := $(TOOLS)/github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2/golangci-lint
BENCHSTAT := $(TOOLS)/golang.org/x/perf/cmd/benchstat@v0.0.0-20260908200009-22c9c6c9d4da/benchstat
# The linter caches its findings with their absolute paths, so checkouts must not share a cache.
export GOLANGCI_LINT_CACHE := $(TOOLS)/lint-cache$(CURDIR)

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.PHONY: check test race lint conformance conformance-all traffic record importers fuzz bench api

# Sets assets to the folder of one version's binaries, unless KUBEBUILDER_ASSETS names one.
find-assets = assets=$${KUBEBUILDER_ASSETS:-$$(hack/kube-assets $(1))}

check: test lint

test:
	go test ./...
	go -C servicegen/controllerruntime test ./...
	@# The same tests at the newest controller-runtime, which the conformance module requires.
	go -C internal/conformance test github.com/svckit/svckit/servicegen/controllerruntime/...
	go -C examples/operator test ./...

race:
	go test -race ./...
	go -C servicegen/controllerruntime test -race ./...
	go -C examples/operator test -race ./...

lint: $(GOLANGCI_LINT)
	@unformatted=$$(gofmt -l .); [[ -z $$unformatted ]] || { echo "not formatted: $$unformatted"; exit 1; }
	for module in $(MODULES); do \
		(cd $$module && go mod tidy -diff && go vet ./... && $(GOLANGCI_LINT) run ./...); \
	done

conformance:
	for version in $(if $(KUBEBUILDER_ASSETS),given,$(KUBERNETES_VERSIONS)); do \
		echo "Kubernetes: $$version"; \
		$(call find-assets,$$version); \
		oldest=$${KUBEBUILDER_ASSETS:-$$(hack/kube-assets $(OLDEST))}; \
		OLDEST_ASSETS=$$oldest KUBEBUILDER_ASSETS=$$assets go -C internal/conformance test -count=1 -timeout=3h . $(ARGS); \
	done

conformance-all:
	$(MAKE) conformance KUBERNETES_VERSIONS='$(SUPPORTED)' KUBEBUILDER_ASSETS=

# The cases mostly wait, so they run side by side however few the cores.
traffic:
	$(call find-assets,$(TRAFFIC_VERSION)); \
	SVCKIT_TRAFFIC_ASSETS=$$assets go -C internal/conformance test -count=1 -timeout=1h -parallel=60 ./traffic $(ARGS)

# Stores each server's answers in internal/fixture/testdata/answers, for the unit tests.
record: KUBERNETES_VERSIONS = $(SUPPORTED)
record:
	$(MAKE) conformance KUBERNETES_VERSIONS='$(KUBERNETES_VERSIONS)' ARGS='-run TestRecordedAnswers -record'

importers:
	hack/check-importers

fuzz:
	for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) $$package; \
		done; \
	done
	go -C examples/operator test -run '^$$' -fuzz . -fuzztime $(FUZZTIME) ./controller

# Whole rounds, and not -count, so that a slow minute does not fall on one contender.
bench: $(BENCHSTAT)
	$(call find-assets,$(firstword $(KUBERNETES_VERSIONS))); export KUBEBUILDER_ASSETS=$$assets; \
	for round in $$(seq $(BENCHCOUNT)); do \
		go -C internal/conformance test -run '^$$' -bench 'Unchanged|Shuffled|LargeSet' -benchtime 300ms .; \
		go -C internal/conformance test -run '^$$' -bench QuietPass -benchtime 1s .; \
		go test -run '^$$' -bench . -benchtime 300ms ./...; \
	done > bench.txt; \
	$(BENCHSTAT) -filter '.name:QuietPass' -row /work -col /owners bench.txt; \
	$(BENCHSTAT) -filter '.name:Unchanged' -table /ports -row /by bench.txt; \
	$(BENCHSTAT) -filter '-.name:(Unchanged OR QuietPass)' bench.txt; \
	go -C internal/conformance test -run '^$$' -bench Operator -benchtime 1x -timeout=1h .

# Rewrites the lists of exported names in testdata/api.
api:
	go test . -run TestExportedNamesAreListed -update

# Each tool is kept under its own import path and version.
$(TOOLS)/%:
	GOBIN=$(@D) go install $(*D)
