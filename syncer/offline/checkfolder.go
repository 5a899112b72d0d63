package offline

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/render"
	"headway/syncer/internal/render/worker"
	"headway/syncer/internal/source"
)

// maxSubjects ends a chart that renders itself under ever new names.
const maxSubjects = 20000

// directoryCheck follows what a checkout declares down to the apps that its sets and parents make.
type directoryCheck struct {
	inv    *inventory
	local  *workspace
	files  fs.FS
	fetch  bool
	charts rootCharts
	// found are the apps of the files, until all kustomizations are known.
	found          []heldApp
	kustomizations *kustomizations
	// guessedAt is how many subjects there were at the last guess of the checkout's repository.
	guessedAt int
}

// CheckOptions are for the check of a checkout.
type CheckOptions struct {
	// Namespace is the control namespace. With none, that is taken from the files.
	Namespace string
	// Fetch gets what is outside the checkout, with no credentials.
	Fetch bool
	// Repositories are URLs that the checkout stands in for, beside its remotes.
	Repositories []string
	// Roots are files with more apps, and Values value files for the checkout's charts.
	Roots, Values []string
}

// CheckDirectory checks the apps, sets and settings in and below dir. It renders what the checkout around dir holds.
func CheckDirectory(ctx context.Context, dir string, o CheckOptions) (*Report, error) {
	top, inside, err := enclosingCheckout(dir)
	if err != nil {
		return nil, err
	}
	local, err := openWorkspace(ctx, top)
	if err != nil {
		return nil, err
	}
	defer local.close()
	local.remotes = append(local.remotes, o.Repositories...)
	c := &directoryCheck{
		inv: newInventory(), local: local, files: local.root.FS(), fetch: o.Fetch, charts: rootCharts{used: map[string]bool{}}, kustomizations: newKustomizations(),
	}
	if err := cmp.Or(fs.WalkDir(c.files, inside, c.visit), c.takeRoots(o.Roots)); err != nil {
		return nil, err
	}
	c.takeFiles(c.found)
	if err := c.followValues(ctx, top, o.Values); err != nil {
		return nil, err
	}
	if err := c.followAll(ctx); err != nil {
		return nil, err
	}
	c.noteUnusedValues()
	if len(c.inv.subjects) == 0 {
		return nil, fmt.Errorf("%s holds no Application or ApplicationSet that can be read. %s", dir, strings.Join(append(c.inv.notes, "To check a cluster, name no directory"), " "))
	}
	c.settleProjects()
	if len(c.inv.config) == 0 {
		c.inv.note("No %s was found, so the settings were not checked. Check the cluster for those.", settings.ConfigName)
	}
	snapshot, usual := c.inv.snapshot(), c.usualNamespace()
	return c.inv.judge(snapshot, func(s *subject) string {
		// A checkout may set up several Argo CDs. Unless its settings take that namespace in, an app elsewhere is another one's.
		if project.MatchNamespace(snapshot.Params.AppNamespaces, s.Namespace) {
			return cmp.Or(o.Namespace, usual)
		}
		return cmp.Or(o.Namespace, s.Namespace, usual)
	}, false), nil
}

func (c *directoryCheck) followAll(ctx context.Context) error {
	// Following a subject may add more. A kustomization or a chart that no app names is how a cluster is first set up.
	for next := 0; ctx.Err() == nil; {
		switch {
		case len(c.inv.subjects) > maxSubjects:
			return fmt.Errorf("the checkout makes more than %d apps. Check one directory of it at a time", maxSubjects)
		case next < len(c.inv.subjects):
			c.follow(ctx, c.inv.subjects[next])
			next++
		case len(c.kustomizations.roots) > 0:
			c.followKustomization(ctx)
		case len(c.kustomizations.held) > 0:
			c.takeHeld()
		case len(c.charts.unnamed) > 0:
			c.followChart(ctx, c.charts.unnamed[0], nil)
		default:
			return nil
		}
	}
	return ctx.Err()
}

var (
	declaresApps = regexp.MustCompile(`kind["']?:\s*["']?Application(Set)?\b`)
	relevant     = regexp.MustCompile(`kind["']?:\s*["']?(Application|AppProject|ArgoCD)|argocd-cm|argocd\.argoproj\.io/secret-type`)
)

func (c *directoryCheck) visit(name string, entry fs.DirEntry, err error) error {
	switch {
	case err != nil:
		return err
	case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules"):
		return fs.SkipDir
	case slices.Contains(kustomizationFiles, entry.Name()):
		c.kustomizations.add(path.Dir(name), importsOf(c.files, path.Dir(name)))
		return nil
	case !entry.Type().IsRegular() || !slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)):
		return nil
	}
	if info, err := entry.Info(); err != nil || info.Size() > render.DefaultManifestBytes {
		c.inv.miss("%s is larger than %s, and was not read.", name, source.Size(render.DefaultManifestBytes))
		return err
	}
	data, err := fs.ReadFile(c.files, name)
	if err == nil {
		c.read(name, document.Text(data))
	}
	return err
}

func (c *directoryCheck) read(name string, text []byte) {
	if chart := c.chartOfTemplate(name); chart != "" {
		if declaresApps.Match(text) {
			c.charts.add(chart)
		}
		return
	}
	if path.Base(name) == "Chart.yaml" && slices.Contains(importsOf(c.files, path.Dir(name)).Dependencies, chartName{"argocd-apps"}) {
		c.charts.add(path.Dir(name))
	}
	if bytes.Contains(text, []byte("configs:")) {
		c.inv.takeValues(text)
	}
	if !relevant.Match(text) {
		return
	}
	manifests, err := worker.Parse(name, text, render.DefaultManifestBytes)
	if err != nil && declaresApps.Match(text) {
		c.inv.miss("A file that seems to hold an app could not be read: %v", err)
	}
	for _, m := range manifests {
		if declaresSubject(m) {
			c.found = append(c.found, heldApp{name, m})
		} else {
			c.inv.take(m, way{name: m.Origin})
		}
	}
}

// chartOfTemplate returns the directory of the chart that a file is a template of, if it is one.
func (c *directoryCheck) chartOfTemplate(name string) string {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if path.Base(dir) == "templates" && c.exists(path.Dir(dir)+"/Chart.yaml") {
			return path.Dir(dir)
		}
	}
	return ""
}

func (c *directoryCheck) exists(name string) bool {
	_, err := fs.Stat(c.files, path.Clean(name))
	return err == nil
}

// settleProjects drops a project that is defined in several ways, as for several clusters, since which applies cannot be told.
func (c *directoryCheck) settleProjects() {
	all := slices.Clone(c.inv.projects)
	c.inv.projects = slices.DeleteFunc(c.inv.projects, func(p *api.AppProject) bool {
		unclear := slices.ContainsFunc(all, func(other *api.AppProject) bool {
			return other.Name == p.Name && !reflect.DeepEqual(other.Spec, p.Spec)
		})
		if unclear {
			c.inv.note("Project %s is defined in more than one way, so its rules were not checked.", p.Name)
		}
		return unclear
	})
}

func (c *directoryCheck) usualNamespace() string {
	counts, usual := map[string]int{}, "argocd"
	for _, p := range c.inv.projects {
		counts[p.Namespace] += maxSubjects // A project is always in the control namespace.
	}
	for _, s := range c.inv.subjects {
		counts[s.Namespace]++
	}
	for _, namespace := range slices.Sorted(maps.Keys(counts)) {
		if namespace != "" && counts[namespace] > counts[usual] {
			usual = namespace
		}
	}
	return usual
}
