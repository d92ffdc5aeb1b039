# Run `make help` for the targets. Works with GNU Make 3.81, which macOS ships.

# The parts of Tailscale that an agent has no use for. Leaving them out makes the binary smaller
# and removes code that would call out: log upload, cloud probes, port mapping.
OMIT := ace appconnectors aws bird c2n cachenetmap captiveportal capture clientupdate cloud conn25 \
	dbus debug debugeventbus debugportmapper desktop_sessions doctor drive identityfederation \
	iptables linkspeed linuxdnsfight listenrawdisco logtail netlog networkmanager oauthkey \
	portlist portmapper posture qrcodes relayserver remoteconfig resolved sdnotify ssh synology \
	syspolicy systray taildrop tpm wakeonlan webclient tap
comma := ,
space := $(subst ,, )
TAGS := $(subst $(space),$(comma),$(addprefix ts_omit_,$(OMIT)))
LINT_TAGS := $(TAGS),e2e,release,conformance

# One set of flags for every target, so that they share the build cache. No target links in debug
# information, so none is compiled. That and a lazier collector take a third off a cold build.
export GOFLAGS := -buildvcs=false -trimpath -gcflags=all=-dwarf=false -tags=$(TAGS)
export CGO_ENABLED := 0
LAZY_GC := GOGC=400

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
IMAGE ?= localhost/tailmoor:dev
ARCHS ?= amd64 arm64
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
REPOSITORY ?= localhost/tailmoor
PKGS ?= ./...
VULNDB ?= https://vuln.go.dev
FUZZTIME ?= 15s

# test/cluster overrides these to make its other images.
OUT := build
COMMANDS := ./cmd/agent ./cmd/controller
IMAGE_CMD := /controller
BUILD_FLAGS :=

# The kubectl plugin is built beside the commands, but is not in the image.
PLUGIN := ./cmd/kubectl-tailmoor

GO_BUILD = $(LAZY_GC) go build $(BUILD_FLAGS) -ldflags '-s -w -X main.version=$(VERSION)'
MKIMAGE = go run ./deploy/internal/mkimage -name '$(IMAGE)' -version '$(VERSION)' -cmd '$(IMAGE_CMD)'
IMAGE_FOLDERS = $(foreach arch,$(ARCHS),$(arch)=$(OUT)/linux-$(arch))
E2E = $(call with,node apiserver helm coredns promtool) AGENT_BIN='$(abspath $(OUT))/agent'

# $(call binaries,OS/ARCH...,FOLDER,PACKAGE...) builds the packages into FOLDER/OS-ARCH for each platform.
binaries = for platform in $(1); do \
		os=$${platform%/*} arch=$${platform\#*/}; \
		GOOS=$$os GOARCH=$$arch $(GO_BUILD) -o $(2)/$$os-$$arch/ $(3) || exit; \
	done

# $(call with,TOOL...) starts a recipe line that needs those tools; see .ci/tools.
with = tools=$$(.ci/tools $(1)) && eval "$$tools" &&

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help demo test e2e e2e-full fuzz lint vulncheck generate build image-binaries image push bench bench-go clean
.PHONY: conformance e2e-release soak scale dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## /{printf "  make %-12s %s\n", $$1, $$2}' Makefile

demo: ## Publish the example services on an embedded tailnet (ARGS=--once)
	@go run ./test/demo $(ARGS)

test: ## Run every test that needs no root (PKGS=./proxy/... ARGS='-run Name' RACE=all)
	$(call with,apiserver helm) PKGS='$(PKGS)' RACE='$(RACE)' $(LAZY_GC) .ci/test $(ARGS)

# Building first fetches the modules, which the suites cannot reach from their private networks.
e2e: build ## Run the suites with real Pods and networks (Linux, root; PKGS and ARGS as for test)
	$(E2E) TAGS=$(TAGS),e2e PKGS='$(PKGS)' .ci/e2e $(ARGS)

e2e-release: ## Test what dist and go install give, an upgrade and an uninstall (as e2e; needs git history)
	.ci/release-inputs '$(abspath $(OUT))/release'
	$(E2E) TAGS=$(TAGS),e2e,release PKGS=./test/cluster RELEASE_INPUTS='$(abspath $(OUT))/release' \
		.ci/e2e -run '^TestRelease' $(ARGS)

# ARGS go through the environment, so that a pattern needs no quotes. Given a folder and no package, go test
# prints as it goes.
conformance: export CONFORMANCE_LOGS = $(abspath $(OUT))/conformance
conformance: export CONFORMANCE_ARGS = -version $(VERSION) -report-output $(CONFORMANCE_LOGS).yaml $(value ARGS)
conformance: ## Run Gateway API's conformance suite, into build/conformance.yaml (as e2e; ARGS='-v -run A|B')
	rm -rf '$(CONFORMANCE_LOGS)'
	$(call with,node helm coredns) PATH=$$PATH:/usr/sbin:/sbin GATEWAY_API_CHANNEL=experimental \
		go test -C test/cluster -tags=$(TAGS),e2e,conformance -vet=off -count=1 -timeout 90m -v -run '^TestConformance$$'

soak: build ## Run the long forms of the fault, connection and model tests (as e2e; SEED=N)
	$(E2E) TAGS=$(TAGS),e2e .ci/soak

scale: ## Measure the controller with 100 and 1,000 ingresses (ARGS='-ingresses 300')
	$(call with,apiserver helm) SOAK=full go test -vet=off -count=1 -timeout 20m -v ./controller/test/model -run '^TestScale$$' $(ARGS)

fuzz: ## Run each fuzz target for a while (FUZZTIME=5m PKGS=./dnsserver)
	PKGS='$(PKGS)' FUZZTIME='$(FUZZTIME)' .ci/fuzz $(ARGS)

e2e-full: lint test e2e ## Run lint, test and e2e

# golangci-lint's cache holds findings with the paths of the checkout that made them, and another
# checkout with the same files would be given those. So each has a cache of its own.
lint: export GOLANGCI_LINT_CACHE := $(abspath $(OUT))/lint-cache
lint: ## Check the code, go.mod and the generated files; changes nothing
	go mod tidy -diff
	GOOS=linux $(LAZY_GC) go vet -tags=$(LINT_TAGS) ./...
	$(call with,golangci-lint) GOOS=linux $(LAZY_GC) GOMEMLIMIT=6GiB golangci-lint run --build-tags=$(LINT_TAGS) ./...
	.ci/check-generated

vulncheck: ## Look for known vulnerabilities that the programs reach (needs the network, or VULNDB=file:///path)
	$(call with,govulncheck) govulncheck -db '$(VULNDB)' -tags $(TAGS) $(COMMANDS) $(PLUGIN)

generate: ## Regenerate the deep copies, the CRDs, the kustomization and the reference pages
	go generate ./controller/api/...
	go run ./controller/internal/docgen deploy/crds docs/reference
	$(call with,helm) deploy/generate.sh

build: ## Build agent, controller and kubectl-tailmoor for this machine, in build/
	$(GO_BUILD) -o $(OUT)/ $(COMMANDS) $(PLUGIN)
	ln -sf kubectl-tailmoor $(OUT)/kubectl_complete-tailmoor

image-binaries:
	$(call binaries,$(addprefix linux/,$(ARCHS)),$(OUT),$(COMMANDS))

image: image-binaries ## Build build/image.tar, without Docker (IMAGE=name:tag ARCHS=amd64)
	$(MKIMAGE) -o $(OUT)/image.tar $(IMAGE_FOLDERS)

push: image-binaries ## Build the image and push it to your registry (IMAGE=registry/name:tag)
	$(MKIMAGE) -push $(IMAGE_FOLDERS)

dist: override IMAGE = $(REPOSITORY):$(VERSION)
dist: override ARCHS = $(patsubst linux/%,%,$(filter linux/%,$(PLATFORMS)))
dist: ## Build a release in build/dist (VERSION=v1.2.3 REPOSITORY=registry/name PLATFORMS=linux/amd64)
	$(if $(ARCHS),,$(error PLATFORMS needs linux/amd64 or linux/arm64, for the image))
	$(call binaries,$(PLATFORMS),$(OUT),$(COMMANDS))
	$(call binaries,$(PLATFORMS),$(OUT)/plugin,$(PLUGIN))
	$(MKIMAGE) -o $(OUT)/dist-image.tar $(IMAGE_FOLDERS)
	$(call with,helm) deploy/dist.sh '$(OUT)' '$(REPOSITORY)' '$(VERSION)' $(PLATFORMS)

# The first line builds what is shipped, and the second the harness and the stock client.
bench: ## Measure against tailscaled with nginx or HAProxy, into build/bench.json (Linux, root; ARGS='-rounds 5 h1_small')
	$(GO_BUILD) -o $(OUT)/bench/ $(COMMANDS)
	go build -o $(OUT)/bench/ ./bench tailscale.com/cmd/tailscaled
	$(call with,peers apiserver) $(OUT)/bench/bench -programs $(OUT)/bench -out $(OUT)/bench.json $(ARGS)

bench-go: ## Run the Go benchmarks of the proxy path (ARGS='-count 10')
	go test -vet=off -run '^$$' -bench . -benchmem ./bench/micro $(ARGS)

clean: ## Remove build/
	rm -rf build
