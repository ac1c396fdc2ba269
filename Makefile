# Static binaries, and one build cache for every target.
export CGO_ENABLED := 0
export GOFLAGS := $(strip $(shell go env GOFLAGS) -trimpath)

# The release's settings reach its program through the environment, not as shell text.
export REGISTRY VERSION PLATFORMS KEY PLAIN_HTTP PLUGIN_URL
# So do the upgrade test's.
export RELEASED_CHART RELEASED_VERSION
# And the virtual machines'.
export BOOTC SELINUX_POLICY RUN

# The size of `make bench`, and the length of `make soak`.
NODES ?= 1000
BUDGET ?= 5%
ROUNDS ?= 3
OLD_ETCD ?= 0
PODS ?= 0
SECRETS_MIB ?= 0
IDLE ?= 10s
SEEDS ?= 10000
CHAOS ?= 30m
export NODES BUDGET ROUNDS OLD_ETCD PODS SECRETS_MIB IDLE PROFILES SEEDS CHAOS

GOLANGCI_LINT ?= golangci-lint

LAB_TEST := go test -tags e2e -count 1 -timeout 45m -v ./tests/e2e
UPGRADE_TESTS := '^Test(Install|Upgrade)'

ifeq ($(RACE),1)
GO_TEST := CGO_ENABLED=1 go test -race
# The linters need compiled packages, and can share those of the tests.
lint vet: CGO_ENABLED := 1
lint vet: GOFLAGS += -race
else
GO_TEST := go test
endif

.PHONY: help generate verify build demo sandbox lab test pure-test tools helm-test e2e lifecycle-test upgrade-test lab-test vm-test bench bench-fan-out bench-lab soak simulate chaos fuzz lint vet image release plugin

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' Makefile

demo: ## Show a whole rollout in a sandbox cluster; needs no root
	@go run ./tests/cmd/demo

sandbox: ## Start a cluster with a real API server and fake nodes
	@go run ./tests/cmd/sandbox up

lab: ## Start a cluster with real kubelets; needs root on Linux
	@go run ./tests/cmd/lab up

# The longest package starts first, so that the others run while it waits.
test: ## Run every test but the chart's and the lab's; RACE=1 adds the race detector
	$(GO_TEST) -timeout 30m ./tests/integration $$(go list -e ./... | grep -v '^bootlace/tests/helm')

pure-test: ## Run the part of `test` that checks decisions and parsers, with no cluster and no clock
	$(GO_TEST) -timeout 30m ./controller/api/... ./controller/plan ./controller/internal/plugin/forecast \
		./tests/simulation ./daemon/decide ./daemon/internal/powerloss

tools: ## Fetch or build the programs that `test` runs, ahead of their first use
	go run ./hack/cmd/tools

helm-test: ## Test the chart, with no cluster and no Helm program
	go test ./tests/helm/...

e2e: ## Run the lab's tests, but for those of upgrade-test; needs root on Linux
	$(LAB_TEST) -skip $(UPGRADE_TESTS)

lifecycle-test: ## Take a release from install to uninstall with Helm 3 and Helm 4, in the sandbox
	go test -tags e2e -count 1 -timeout 30m -run '^TestHelm' ./tests/integration

upgrade-test: lifecycle-test ## Upgrade from the last release in the lab: [RELEASED_CHART=oci://... RELEASED_VERSION=1.2.3]
	$(LAB_TEST) -run $(UPGRADE_TESTS)

lab-test: ## Run the lab's tests of e2e and of upgrade-test, in one lab
	$(LAB_TEST)

vm-test: ## Run the tests on virtual machines with real bootc; needs root on Linux: BOOTC=folder SELINUX_POLICY=folder [RUN=regexp]
	go test -tags e2e -count 1 -timeout 0 -parallel 2 -v -run "$$RUN" ./tests/vm \
		-bootc="$${BOOTC:+$$(realpath -m "$$BOOTC")}" -selinux-policy="$${SELINUX_POLICY:+$$(realpath -m "$$SELINUX_POLICY")}"

bench: ## Measure a rollout of simulated nodes, on Linux: [NODES=1000 BUDGET=5% ROUNDS=3 OLD_ETCD=0 PODS=0 SECRETS_MIB=0 IDLE=10s PROFILES=folder]
	@go run ./tests/cmd/bench -nodes="$$NODES" -budget="$$BUDGET" -rounds="$$ROUNDS" -old-etcd="$$OLD_ETCD" \
		-pods="$$PODS" -secrets-mib="$$SECRETS_MIB" -idle="$$IDLE" -profiles="$$PROFILES"

bench-fan-out: ## Measure what 500 pools cost a registry, and 5,000 nodes a rotation, on Linux
	@go run ./tests/cmd/bench -fan-out

bench-lab: ## Measure the daemon's memory, an outage and a rotation in the lab; needs root on Linux
	go test -tags e2e -count 1 -timeout 15m -v ./tests/bench

soak: simulate chaos ## Run simulate, then chaos

simulate: ## Run seeded disasters in memory, then break promises on purpose: [SEEDS=10000]
	go test -count 1 -timeout 0 -v -run 'PromisesHold|Sabotage' ./tests/simulation -seeds="$$SEEDS" -sabotage

chaos: ## Roll out and rotate in the lab while disasters strike; needs root on Linux: [CHAOS=30m]
	go test -tags e2e -count 1 -timeout 0 -v ./tests/e2e/chaos -duration="$$CHAOS"

fuzz: ## Run each fuzz test for 30 s
	hack/fuzz 30s

lint: ## Run golangci-lint (version 2)
	$(GOLANGCI_LINT) run ./...

vet: ## Run go vet
	go vet -tags e2e ./...

generate: ## Rewrite every generated file
	go run ./hack/cmd/gen

verify: ## Fail if a generated file has drifted, or go.mod is untidy; changes nothing
	go run ./hack/cmd/gen --verify
	go mod tidy -diff

build: ## Build the controller, the daemon and the kubectl plugin into bin/
	go build -o bin/ ./controller/cmd/controller ./controller/cmd/verifier ./controller/cmd/notifier ./daemon/cmd/daemon ./controller/cmd/kubectl-bootlace

image: ## Build the image into dist/image: [PLATFORMS=linux/amd64,linux/arm64]
	go run ./hack/cmd/image

release: ## Push the image and the chart: REGISTRY=host/path [VERSION=1.2.3] [PLATFORMS=linux/amd64] [KEY=cosign.key] [PLAIN_HTTP=1]
	@echo "Building the release tool"
	@go run ./hack/cmd/release --registry="$$REGISTRY" --version="$$VERSION" --platforms="$$PLATFORMS" --key="$$KEY" --plain-http="$${PLAIN_HTTP:-0}"

plugin: ## Pack the kubectl plugin into dist/: [VERSION=1.2.3] [PLATFORMS=darwin/arm64] [PLUGIN_URL=https://...]
	@go run ./hack/cmd/plugin --version="$$VERSION" --platforms="$$PLATFORMS" --url="$$PLUGIN_URL"
