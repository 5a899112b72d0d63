package offline

import (
	"context"
	"maps"
	"path"
	"regexp"
	"slices"

	"headway/syncer/internal/kube/manifest"
)

var kustomizationFiles = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

// chartOfApps matches the names of the charts whose job is to make Applications.
var chartOfApps = regexp.MustCompile(`argocd-app|app-of-app`)

// kustomizations tells which of a checkout's kustomizations lead to apps. An app's file that one of them takes in
// is not yet the app, as an overlay may patch it.
type kustomizations struct {
	// parts are the files and directories that each one takes in, by its directory, and taken is all of those.
	parts map[string][]string
	taken map[string]bool
	// withApps are the files that hold an app, and the directories with a chart that makes apps.
	withApps               map[string]bool
	components, unreadable map[string]bool
	// covered is all that was part of a render.
	covered map[string]bool
	// held are the apps of the files that are taken in, and roots the directories that are yet to be rendered.
	held  []heldApp
	roots []string
}

type heldApp struct {
	file     string
	manifest *manifest.Manifest
}

func newKustomizations() *kustomizations {
	return &kustomizations{
		parts: map[string][]string{}, taken: map[string]bool{}, withApps: map[string]bool{},
		components: map[string]bool{}, unreadable: map[string]bool{}, covered: map[string]bool{},
	}
}

func (k *kustomizations) add(dir string, in imports) {
	names := slices.Concat(in.Resources, in.Bases, in.Components, in.MergePatches)
	for _, patch := range in.Patches {
		names = append(names, patch.Path)
	}
	k.parts[dir], k.components[dir], k.unreadable[dir] = nil, in.Kind == "Component", !in.read
	for _, name := range names {
		if part := path.Join(dir, name); part != dir {
			k.parts[dir], k.taken[part] = append(k.parts[dir], part), true
		}
	}
	k.withApps[dir] = slices.ContainsFunc(in.HelmCharts, func(chart chartName) bool { return chartOfApps.MatchString(chart.Name) })
}

// below returns a directory and all that it takes in, however deeply.
func (k *kustomizations) below(dir string) []string {
	all, seen := []string{dir}, map[string]bool{dir: true}
	for i := 0; i < len(all); i++ {
		for _, part := range k.parts[all[i]] {
			if !seen[part] {
				all, seen[part] = append(all, part), true
			}
		}
	}
	return all
}

func (k *kustomizations) cover(dir string) {
	for _, part := range k.below(dir) {
		k.covered[part] = true
	}
}

// takeFiles takes the apps of the checkout's files, but holds back those that a kustomization takes in.
func (c *directoryCheck) takeFiles(apps []heldApp) {
	k := c.kustomizations
	for _, app := range apps {
		// One that cannot be read may be meant for the files beside it. Its render then says what is wrong.
		if dir := path.Dir(app.file); k.unreadable[dir] {
			k.parts[dir], k.taken[app.file] = append(k.parts[dir], app.file), true
		}
		k.withApps[app.file] = true
		if !k.taken[app.file] {
			c.inv.take(app.manifest, way{name: app.manifest.Origin})
			continue
		}
		k.held = append(k.held, app)
		c.inv.files[subjectOf(app.manifest).identity()] = app.manifest.Origin
	}
	for _, dir := range slices.Sorted(maps.Keys(k.parts)) {
		if !k.taken[dir] && !k.components[dir] && slices.ContainsFunc(k.below(dir), func(part string) bool { return k.withApps[part] }) {
			k.roots = append(k.roots, dir)
		}
	}
}

// followKustomization renders the next root, unless an app has.
func (c *directoryCheck) followKustomization(ctx context.Context) {
	k := c.kustomizations
	dir := k.roots[0]
	if k.roots = k.roots[1:]; k.covered[dir] {
		return
	}
	by := way{name: "kustomization " + dir}
	switch result, remote, err := c.render(ctx, directoryApp(dir), true); {
	case c.missForReach(by.name, remote, err):
	case err != nil:
		c.inv.miss("The apps of %s were not checked: %v", by.name, err)
	default:
		k.cover(dir)
		for _, m := range result.Manifests {
			c.inv.take(m, by)
		}
	}
}

// takeHeld takes, as their files have them, the apps that no render has included.
func (c *directoryCheck) takeHeld() {
	k := c.kustomizations
	unpatched := &guess{"without the kustomization that takes it in", "The notes say which kustomization could not be rendered, and why."}
	for _, app := range k.held {
		if !k.covered[app.file] {
			c.inv.take(app.manifest, way{name: app.manifest.Origin, guess: unpatched})
		}
	}
	k.held = nil
}
