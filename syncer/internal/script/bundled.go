package script

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	customizations "github.com/argoproj/argo-cd/v3/resource_customizations"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const healthFile = "health.lua"

// Target names a kind as Argo CD's customizations do: "group/Kind", or "Kind" in the core group.
func Target(kind schema.GroupKind) string { return strings.TrimPrefix(kind.Group+"/"+kind.Kind, "/") }

// BundledHealth returns Argo CD's health script for a kind, or nil. One for the kind itself comes before a wildcard.
func BundledHealth(kind schema.GroupKind) *Script {
	if kind.Group == "" {
		return nil
	}
	target := Target(kind)
	if s := bundled(target + "/" + healthFile); s != nil {
		return s
	}
	for _, directory := range wildcards() {
		if ok, _ := path.Match(strings.ReplaceAll(directory, "_", "*"), target); ok {
			return bundled(directory + "/" + healthFile)
		}
	}
	return nil
}

// BundledDiscovery returns Argo CD's script that lists the actions of a kind, or nil.
func BundledDiscovery(kind schema.GroupKind) *Script {
	return bundled(Target(kind) + "/actions/discovery.lua")
}

// BundledAction returns Argo CD's script for an action, or nil.
func BundledAction(kind schema.GroupKind, name string) *Script {
	return bundled(Target(kind) + "/actions/" + name + "/action.lua")
}

// loaded holds the bundled scripts that have been asked for, by file.
var loaded sync.Map

func bundled(file string) *Script {
	found, ok := loaded.Load(file)
	if !ok {
		source, err := customizations.Embedded.ReadFile(file)
		if err != nil {
			return nil
		}
		found, _ = loaded.LoadOrStore(file, trusted(string(source)))
	}
	s, _ := found.(*Script)
	return s
}

// wildcards lists the directories of health scripts in whose names "_" stands for "*", in the order that Argo CD tries them.
var wildcards = sync.OnceValue(func() []string {
	files, _ := fs.Glob(customizations.Embedded, "*/*/"+healthFile) // The pattern is valid.
	var directories []string
	for _, file := range files {
		if strings.Contains(file, "_") {
			directories = append(directories, path.Dir(file))
		}
	}
	slices.Sort(directories)
	return directories
})
