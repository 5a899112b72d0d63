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
	inv   *inventory
	local *workspace
	files fs.FS
	// charts are the directories of those that make Applications.
	charts []string
}

// CheckDirectory checks the apps, sets and settings in and below dir. It renders what the checkout around dir holds, and fetches nothing.
// With no namespace, the control namespace is the one that most of them name.
func CheckDirectory(ctx context.Context, dir, namespace string) (*Report, error) {
	top, inside, err := enclosingCheckout(dir)
	if err != nil {
		return nil, err
	}
	local, err := openWorkspace(ctx, top)
	if err != nil {
		return nil, err
	}
	defer local.close()
	c := &directoryCheck{inv: newInventory(), local: local, files: local.root.FS()}
	if err := c.discover(ctx, inside); err != nil {
		return nil, err
	}
	if len(c.inv.subjects) == 0 {
		return nil, fmt.Errorf("%s holds no Application or ApplicationSet that can be read. %s", dir, strings.Join(append(c.inv.notes, "To check a cluster, name no directory"), " "))
	}
	c.settleProjects()
	if len(c.inv.config) == 0 {
		c.inv.note("No %s was found, so the settings were not checked. Check the cluster for those.", settings.ConfigName)
	}
	namespace = cmp.Or(namespace, c.usualNamespace())
	return c.inv.judge(c.inv.snapshot(), namespace, false), nil
}

func (c *directoryCheck) discover(ctx context.Context, dir string) error {
	if err := fs.WalkDir(c.files, dir, c.visit); err != nil {
		return err
	}
	// Following a subject may add more, and a chart that no app names is how a cluster is first set up.
	for next := 0; ctx.Err() == nil && (next < len(c.inv.subjects) || len(c.charts) > 0); {
		switch {
		case len(c.inv.subjects) > maxSubjects:
			return fmt.Errorf("the checkout makes more than %d apps. Check one directory of it at a time", maxSubjects)
		case next == len(c.inv.subjects):
			c.followChart(ctx, c.charts[0])
		default:
			c.follow(ctx, c.inv.subjects[next])
			next++
		}
	}
	return ctx.Err()
}

var (
	declaresApps = regexp.MustCompile(`kind["']?:\s*["']?Application(Set)?\b`)
	relevant     = regexp.MustCompile(`kind["']?:\s*["']?(Application|AppProject)|argocd-cm|argocd\.argoproj\.io/secret-type`)
)

func (c *directoryCheck) visit(name string, entry fs.DirEntry, err error) error {
	switch {
	case err != nil:
		return err
	case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules"):
		return fs.SkipDir
	case !entry.Type().IsRegular() || !slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)):
		return nil
	}
	if info, err := entry.Info(); err != nil || info.Size() > render.DefaultManifestBytes {
		c.inv.note("%s is larger than %s, and was not read.", name, source.Size(render.DefaultManifestBytes))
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
		if declaresApps.Match(text) && !slices.Contains(c.charts, chart) {
			c.charts = append(c.charts, chart)
		}
		return
	}
	if path.Base(name) == "Chart.yaml" && slices.Contains(importsOf(c.files, path.Dir(name)).Dependencies, chartName{"argocd-apps"}) {
		c.charts = append(c.charts, path.Dir(name))
	}
	if bytes.Contains(text, []byte("configs:")) {
		maps.Copy(c.inv.config, configInValues(text))
	}
	if !relevant.Match(text) || strings.HasPrefix(path.Base(name), "kustomization.") {
		return
	}
	manifests, err := worker.Parse(name, text, render.DefaultManifestBytes)
	if err != nil && declaresApps.Match(text) {
		c.inv.note("A file that seems to hold an app could not be read: %v", err)
	}
	for _, m := range manifests {
		c.inv.take(m, m.Origin)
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
	for _, project := range c.inv.projects {
		counts[project.Namespace] += maxSubjects // A project is always in the control namespace.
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
