// Package architecture tests the rules of docs/architecture.md that the compiler does not hold.
package architecture

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// layers go from top to bottom. A package imports from its own layer, and from those below.
// It is in the layer of the longest path that it lies under. "~" stands for syncer/internal/.
var layers = [][]string{
	{".", "cli", "deploy/dist"},
	{"web"},
	{"web/pages", "web/rest", "web/grpc", "web/webhook"},
	{"web/argo"},
	{"web/rpc"},
	{"views", "static"},
	{"web/service"},
	{"web/auth"},
	{"store", "web/dex"},
	{"syncer"},
	{"~controller"},
	{"~report", "~notify", "~controller/application/runner"},
	{"~controller/application/reconcile", "~controller/applicationset/reconcile"},
	{"~controller/application/appstatus", "~controller/application/autosync", "~controller/application/autorollback", "~controller/application/operation", "~controller/applicationset/generators"},
	{"~executor", "~controller/runtime"},
	{"~diagnose", "~ownership", "~config/feature"},
	{"~diff", "~render"},
	{"~plan", "~source", "~argocd"},
	{"~replica", "~credentials", "~kube/destination", "~config/settingsfeed"},
	{"~kube"},
	{"~config"},
	{"~health", "~script"},
	{"syncer/api", "syncer/model", "syncer/plantext", "syncer/pattern", "syncer/backoff", "syncer/changes", "~kube/document", "~kube/fields", "~kube/manifest"},
}

// barred are imports that go down, and still must not be.
var barred = []struct{ from, to, reason string }{
	{"web", "syncer", "the web knows the engine only as service.Engine"},
	{"views", "syncer", "the web knows the engine only as service.Engine"},
	{"web/pages", "web/rest", "adapters share only the service"},
	{"web/rest", "web/grpc", "adapters share only the service and its methods"},
	{"web/grpc", "web/rest", "adapters share only the service and its methods"},
	{"web/rest", "web/pages", "adapters share only the service"},
}

// pure packages do no I/O, read no clock and start no goroutine.
var pure = []string{
	"~controller/application/reconcile", "~controller/applicationset/reconcile",
	"~controller/application/appstatus", "~controller/application/autosync", "~controller/application/autorollback", "~plan",
}

func short(dir string) string { return strings.Replace(dir, "syncer/internal/", "~", 1) }

// layerOf is -1 for a package that is in none.
func layerOf(pkg string) int {
	for ; pkg != "."; pkg = path.Dir(pkg) {
		if at := slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, pkg) }); at >= 0 {
			return at
		}
	}
	return -1
}

// productFiles returns the parsed files of each package, without tests and their helpers.
func productFiles(t *testing.T) map[string][]*ast.File {
	t.Helper()
	root, files := os.DirFS("../.."), map[string][]*ast.File{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (strings.HasSuffix(name, "test") || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || name == "main.go":
			return nil
		}
		text, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		pkg := short(path.Dir(name))
		files[pkg] = append(files[pkg], file)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func importsOf(files []*ast.File) (paths []string) {
	for _, file := range files {
		for _, spec := range file.Imports {
			text, _ := strconv.Unquote(spec.Path.Value) // The parser has read it.
			paths = append(paths, text)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

func TestImportsGoDown(t *testing.T) {
	t.Parallel()
	for pkg, files := range productFiles(t) {
		if layerOf(pkg) < 0 {
			t.Errorf("%s is in no layer: give it one here, and a line in docs/architecture.md", pkg)
		}
		for _, imported := range importsOf(files) {
			imported, own := strings.CutPrefix(short(imported), "headway/")
			if own && layerOf(imported) < layerOf(pkg) {
				t.Errorf("%s imports %s, which is above it", pkg, imported)
			}
			for _, bar := range barred {
				if own && strings.HasPrefix(pkg, bar.from) && imported == bar.to {
					t.Errorf("%s imports %s, but %s", pkg, imported, bar.reason)
				}
			}
		}
	}
}

func TestDecisionsArePure(t *testing.T) {
	t.Parallel()
	all := productFiles(t)
	for _, pkg := range pure {
		if len(all[pkg]) == 0 {
			t.Errorf("there is no package %s", pkg)
		}
		for _, imported := range importsOf(all[pkg]) {
			first, _, _ := strings.Cut(imported, "/")
			if slices.Contains([]string{"context", "os", "net", "sync", "log"}, first) || strings.Contains(imported, "/rand") || strings.Contains(imported, "client-go") {
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
		for _, file := range all[pkg] {
			for node := range ast.Preorder(file) {
				switch node := node.(type) {
				case *ast.GoStmt, *ast.SendStmt, *ast.SelectStmt:
					t.Errorf("%s has a %T", pkg, node)
				case *ast.SelectorExpr:
					from, _ := node.X.(*ast.Ident)
					if from != nil && (from.Name == "time" || from.Name == "metav1") && slices.Contains([]string{"Now", "Since", "Until", "After", "Sleep"}, node.Sel.Name) {
						t.Errorf("%s calls %s.%s", pkg, from.Name, node.Sel.Name)
					}
				}
			}
		}
	}
}
