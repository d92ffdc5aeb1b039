package layout_test

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tailmoor/tailmoor/test/checkout"
)

const module = "github.com/tailmoor/tailmoor/"

var (
	kubernetes = []string{"k8s.io/client-go", "sigs.k8s.io/controller-runtime"}
	tailscale  = []string{"tailscale.com"}
	agentSide  = []string{"agent", "proxy", "dnsserver", "envelope"}

	// The command line asks the proxy's own code who gets in.
	controllerSide = []string{"controller", "envelope", "proxy"}
	proxyServers   = []string{"proxy/httpproxy", "proxy/tcpproxy", "proxy/udpproxy"}
)

// A rule is about the product code in a folder; tests may import anything.
type rule struct {
	folder string
	// ours are the other folders of this module that it may depend on.
	ours []string
	// except are the parts of ours that it may not.
	except []string
	// never are import paths that it must not depend on, however indirectly.
	never []string
}

var rules = []rule{
	{folder: "envelope", never: slices.Concat(kubernetes, tailscale)},
	{folder: "proxy", ours: []string{"envelope"}, never: slices.Concat(kubernetes, tailscale)},
	{folder: "dnsserver", ours: []string{"envelope", "proxy/udpsource"}, never: slices.Concat(kubernetes, tailscale)},
	{folder: "agent", ours: agentSide, never: kubernetes},
	{folder: "agent/internal/node", ours: agentSide, except: proxyServers},
	{folder: "agent/internal/watch", ours: agentSide, except: proxyServers},
	{folder: "cmd/agent", ours: agentSide, never: kubernetes},
	{folder: "controller", ours: controllerSide, never: tailscale},
	{folder: "controller/internal/reconcile", ours: []string{"controller", "envelope"}},
	{folder: "cmd/controller", ours: controllerSide, never: tailscale},
	{folder: "cmd/kubectl-tailmoor", ours: controllerSide, never: tailscale},
}

// unrestricted are the folders that no binary of the product can import.
var unrestricted = []string{"agent/test", "bench", "controller/test", "deploy", "test"}

// graph maps each package to those that it imports.
type graph map[string][]string

// dependOnSources keeps go test from repeating a pass after an import has changed. This package
// imports none of the code that it judges.
func dependOnSources() error {
	root, err := checkout.Path(".")
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(root)
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() && name != "build" && !strings.HasPrefix(name, ".") {
			err = errors.Join(err, checkout.DependOn(filepath.Join(root, name)))
		}
	}
	return err
}

var load = sync.OnceValues(func() (graph, error) {
	if err := dependOnSources(); err != nil {
		return nil, err
	}
	listed, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").
		Output()
	imports := graph{}
	for line := range strings.Lines(string(listed)) {
		paths := strings.Fields(line)
		imports[paths[0]] = paths[1:]
	}
	return imports, err
})

func moduleGraph(t *testing.T) graph {
	t.Helper()
	imports, err := load()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("go list: %s", exit.Stderr)
	} else if err != nil {
		t.Fatal(err)
	}
	return imports
}

func within(path string, roots ...string) bool {
	return slices.ContainsFunc(
		roots,
		func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") },
	)
}

func (r rule) forbids(path string) bool {
	if local, isOurs := strings.CutPrefix(path, module); isOurs {
		return within(local, slices.Concat(r.except, unrestricted)...) ||
			!within(local, r.folder) && !within(local, r.ours...)
	}
	return within(path, r.never...)
}

// breaches returns a chain of imports for each forbidden package that the folder reaches.
func (r rule) breaches(imports graph) []string {
	var found []string
	seen := map[string]bool{}
	var visit func(path, chain string)
	visit = func(path, chain string) {
		if seen[path] {
			return
		}
		seen[path] = true
		if r.forbids(path) {
			found = append(found, chain+path)
			return
		}
		for _, next := range imports[path] {
			visit(next, chain+path+" → ")
		}
	}
	for _, path := range r.packages(imports) {
		visit(path, "")
	}
	return found
}

func (r rule) packages(imports graph) []string {
	return slices.DeleteFunc(
		slices.Sorted(maps.Keys(imports)),
		func(path string) bool {
			return !within(path, module+r.folder) || within(strings.TrimPrefix(path, module), unrestricted...)
		},
	)
}

func TestImportsGoOneWay(t *testing.T) {
	imports := moduleGraph(t)
	for _, r := range rules {
		t.Run(r.folder, func(t *testing.T) {
			if len(r.packages(imports)) == 0 {
				t.Fatal("the folder has no package")
			}
			for _, chain := range r.breaches(imports) {
				t.Errorf("forbidden: %s", chain)
			}
		})
	}
}

func TestEveryFolderHasARule(t *testing.T) {
	known := slices.Clone(unrestricted)
	for _, r := range rules {
		known = append(known, r.folder)
	}
	for path := range moduleGraph(t) {
		if local, isOurs := strings.CutPrefix(path, module); isOurs && !within(local, known...) {
			t.Errorf("%s is in none of the folders %q", local, known)
		}
	}
}

func TestABreachIsFoundThroughOtherPackages(t *testing.T) {
	imports := graph{
		module + "agent/state": {module + "envelope", module + "test/pki", "example.com/lease"},
		"example.com/lease":    {"k8s.io/client-go/rest"},
	}
	got := rule{folder: "agent", ours: agentSide, never: kubernetes}.breaches(imports)
	want := []string{
		module + "agent/state → " + module + "test/pki",
		module + "agent/state → example.com/lease → k8s.io/client-go/rest",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
