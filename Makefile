# Tools are built once, at these versions, into the user's cache directory.
TEMPL          := github.com/a-h/templ/cmd/templ@v0.3.1118
CONTROLLER_GEN := sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0
GOLANGCI_LINT  := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

# Real programs that tests run beside Headway, from conda-forge.
PROGRAMS := gitea=1.25.5 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 kustomize=5.8.1 go-sops=3.13.1 bubblewrap=0.11.1
PROGRAM_NAMES := gitea kubectl helm kustomize sops bwrap

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/headway
TOOLS ?= $(CACHE)/tools
tool = $(TOOLS)/$(subst @,-,$(notdir $(1)))

# ARGS goes to the command behind a target, as in: make bench ARGS="-apps 50"
ARGS ?=

# Property tests draw the same cases in every run. With 0 they draw new ones.
export RAPID_SEED ?= 1

.PHONY: test demo playground dist generate lint bench soak screenshots axe programs sandbox

# The end-to-end tests run last and alone, on a control plane of their own. Headway's deadlines
# are a few seconds, which compiling and testing other packages beside it would use up.
test:
	@go run ./test/sandbox/cmd/sandbox -- go test -timeout 25m $(ARGS) $$(go list ./... | grep -v '/e2e$$')
	@go run ./test/sandbox/cmd/sandbox -- go test -timeout 25m $(ARGS) ./test/e2e
	@(command -v chromium || command -v chromium-browser || command -v google-chrome) >/dev/null || echo "SKIPPED: the browser tests, as Chromium is not on PATH."
	@(ls /usr/lib/postgresql/*/bin/initdb || command -v initdb) >/dev/null 2>&1 || echo "SKIPPED: the tests of replicas and of PostgreSQL, which is not installed."
	@command -v promtool >/dev/null || echo "SKIPPED: the tests of the alert rules and the Grafana dashboard, as Prometheus is not on PATH."
	@test -d $(CACHE)/axe || echo "SKIPPED: the accessibility tests, as axe-core is not installed. Run make axe."
	@for name in $(PROGRAM_NAMES); do test -x $(CACHE)/programs/bin/$$name || command -v $$name >/dev/null || echo "SKIPPED: the tests that need $$name. Run make programs."; done

demo:
	@echo "Building the demo. The first build downloads and compiles the dependencies, which takes a few minutes."
	@go run ./test/sandbox/demo/cmd/demo $(ARGS)

playground:
	@go run ./test/sandbox/playground/cmd/playground

dist:
	go run ./deploy/dist $(ARGS)

bench:
	go run ./test/bench/cmd/bench $(ARGS)

soak:
	go run ./test/bench/cmd/soak $(ARGS)

screenshots:
	go run ./test/sandbox/demo/cmd/screenshots $(ARGS)

# The browser tests check accessibility with axe-core. Nothing else needs npm.
axe:
	npm install --silent --no-audit --no-fund --prefix $(CACHE)/axe axe-core@4.14.1

programs:
	@if test "$$(cat $(CACHE)/programs/versions 2>/dev/null)" = "$(PROGRAMS)"; then :; \
	elif command -v micromamba >/dev/null; then \
		echo "Installing $(PROGRAMS) from conda-forge into $(CACHE)/programs." && \
		micromamba create --yes --quiet --prefix $(CACHE)/programs --override-channels --channel conda-forge $(PROGRAMS) && \
		echo "$(PROGRAMS)" >$(CACHE)/programs/versions; \
	else for name in $(PROGRAM_NAMES); do command -v $$name >/dev/null || { \
		echo "$$name is not on PATH, and neither is micromamba, which would install it." >&2; \
		echo "Install micromamba (one file: see its project's installation page) and run this again," >&2; \
		echo "or put these on PATH yourself: $(PROGRAMS)." >&2; exit 1; }; done; \
	fi

sandbox:
	@go run ./test/sandbox/cmd/sandbox $(ARGS)

generate: $(call tool,$(TEMPL)) $(call tool,$(CONTROLLER_GEN))
	$(call tool,$(TEMPL)) generate -log-level warn
	$(call tool,$(CONTROLLER_GEN)) object crd paths=./syncer/api output:crd:dir=syncer/api/crds

lint: $(call tool,$(GOLANGCI_LINT))
	$< run $(ARGS)

define install
$(call tool,$(1)):
	GOBIN=$(TOOLS) go install $(1)
	mv $(TOOLS)/$(firstword $(subst @, ,$(notdir $(1)))) $$@
endef
$(foreach package,$(TEMPL) $(CONTROLLER_GEN) $(GOLANGCI_LINT),$(eval $(call install,$(package))))
