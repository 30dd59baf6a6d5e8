# `make help` lists the targets.
SHELL := /bin/bash
.SHELLFLAGS := -euo pipefail -c

# /opt/keelson-go is where `make deps` puts Go; sudo drops /usr/local/go from PATH.
export PATH := /opt/keelson-go/bin:$(PATH):/usr/local/go/bin
# The same everywhere, so that builds, tests and outside programs share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(GOFLAGS) -trimpath -buildvcs=false)

VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null)
LDFLAGS = -s -w -X keelson.dev/keelson/sdk/private/release.version=$(VERSION)
GOLANGCI_LINT ?= $(or $(shell command -v golangci-lint),go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2)
# The linter's cache is keyed by content but holds paths, so two checkouts cannot share one.
export GOLANGCI_LINT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/keelson/lint/$(firstword $(shell pwd | cksum))
BUF ?= $(or $(shell command -v buf),go run github.com/bufbuild/buf/cmd/buf@v1.75.0)
# The commits whose protocol this one must still speak.
PROTOCOL_HISTORY ?= $(shell git log --format=%H -- sdk/proto)
TEST_PROGRAMS := kube-apiserver etcd kubeadm kubectl kubelet kube-proxy kube-scheduler kube-controller-manager containerd ctr containerd-shim-runc-v2 runc pause helm
# `make lint` vets. Many tests wait on real processes, so more run at once than there are cores.
TEST_FLAGS ?= -vet=off -timeout 30m -p $(shell expr $$(nproc) + 2)
# The race detector needs a C compiler, so only CI has it on unasked. What tests build themselves stays static.
# Leave no library out of it: one that is hides its locks too, and false races are reported.
RACE ?= $(CI)
go_test = $(if $(RACE),CGO_ENABLED=1 go test -race -exec 'env CGO_ENABLED=0 GORACE=atexit_sleep_ms=0',go test)
# These mostly wait, so they start first and the rest compile meanwhile.
SLOW_PACKAGES := ./plugins/kubeadm ./host/daemon
INIT ?= systemd
PAIRS ?= 5

# After `sudo make`, a plain `make` must still be able to write bin/.
give_back_bin = [ "$$(id -u)" != 0 ] || chown -hR --reference=. bin
# Where the upstream manifests cannot be had, the tests that need them skip.
with_manifests = KEELSON_TEST_MANIFESTS=$$(bin/keelson-image manifests || true)
# Without IMAGES the scenarios on the real add-ons are left out, unless RUN names them: then they say what they need.
scenarios = $(with_manifests) KEELSON_TEST_IMAGES='$(abspath $(IMAGES))' image/scripts/scenarios \
	$(if $(IMAGES)$(findstring Real,$(value RUN)),,-skip '^TestReal')

.PHONY: build cross dist image-tool test lint promise docs e2e soak bench demo deps root clean help

build: ## Build the static programs into bin/
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...
	@rm -rf bin/plugins && mkdir bin/plugins
	@bin/keelson-plugins --list | while read -r name; do ln -s ../keelson-plugins "bin/plugins/$$name"; done
	@$(give_back_bin)

# What `keelson-image build` runs for a board of another architecture.
cross:
	GOARCH=$(ARCH) go build -ldflags '$(LDFLAGS)' -o bin/$(ARCH)/ ./cmd/keelson ./cmd/keelson-plugins ./cmd/keelson-agent
	@$(give_back_bin)

image-tool:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/keelson-image
	@$(give_back_bin)

dist: ## Make tarballs and packages for amd64 and arm64 in dist/ (VERSION=v1.2.0)
	go run ./image/dist -version '$(VERSION)'

test: image-tool ## Run the unit tests, as any user (PKG=./host/graph RUN=PATTERN RACE=1)
	programs=$$(bin/keelson-image programs $(TEST_PROGRAMS)); KEELSON_TEST_PROGRAMS=$$programs $(with_manifests) \
		$(go_test) $(TEST_FLAGS) $(if $(RUN),-run '$(value RUN)') $(or $(PKG),$(SLOW_PACKAGES) ./...)

lint: ## Run the linters, and check that the protocol has not broken
	$(GOLANGCI_LINT) run ./...
	go vet -tags e2e ./...
	cd sdk/proto && $(BUF) lint && for commit in $(PROTOCOL_HISTORY); do $(BUF) breaking --against "../../.git#ref=$$commit,subdir=sdk/proto"; done

promise: ## Add what is new in commands, JSON, config and stored state to the promised-*.txt lists
	PROMISE=add go test -count=1 -run '^TestPromised' ./cmd/keelson-plugins ./host/operator/cli ./image/cli \
		./image/plugin/conformance ./image/test/layout

# One package at a time and in this order, since some write parts of the same page.
docs: ## Rewrite docs/reference from the code
	for package in host/operator/cli image/cli cmd/keelson-plugins plugins/manifests; do \
		DOCS=write go test -count=1 -run '^TestReferenceIsCurrent$$' ./$$package; done

e2e: deps ## Boot lab nodes: the broadest scenarios, or all that match RUN=PATTERN (RUN=Real IMAGES=DIR)
	@$(if $(RUN),image/scripts/deps soak)
	@$(MAKE) -s build
	$(scenarios) -timeout 4h $(if $(RUN),-run '$(value RUN)',-short)

soak: deps ## Run every scenario, and 100 power cuts (SEED=0, CUTS=100)
	@image/scripts/deps soak
	@$(MAKE) -s build
	CUTS=$${CUTS:-100} $(scenarios) -timeout 15h

bench: deps ## Measure boots, idle cost, repair and scale (ONLY=boot,idle, INIT=openrc, PAIRS=5)
	@$(MAKE) -s build
	go run ./image/test/bench -init $(INIT) -pairs $(PAIRS) -only '$(ONLY)'

demo: deps ## Boot a node and run a pod on it (INIT=openrc)
	@# The first time, `lab up` builds the rest while it downloads.
	@if [ -e bin/keelson ]; then $(MAKE) -s build; else $(MAKE) -s image-tool; fi
	@image/scripts/demo $(INIT)

deps: root ## Install what the lab needs on Debian or Ubuntu
	@image/scripts/deps

root:
	@[ "$$(id -u)" = 0 ] || { echo "The lab needs root: run sudo make $(MAKECMDGOALS)" >&2; exit 1; }

clean: ## Remove bin/
	rm -rf bin

help: ## List the targets
	@sed -n 's/^\([a-z0-9]*\):.*## /\1\t/p' Makefile
