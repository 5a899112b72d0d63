package offline

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
)

// rootCharts are the charts of a checkout that make Applications.
type rootCharts struct {
	// all have their directories, and unnamed those that no app has named yet.
	all, unnamed []string
	// used has the value files that something was rendered with.
	used map[string]bool
}

func (r *rootCharts) add(dir string) {
	if !slices.Contains(r.all, dir) {
		r.all, r.unnamed = append(r.all, dir), append(r.unnamed, dir)
	}
}

func (r *rootCharts) name(src api.Source) {
	r.unnamed = slices.DeleteFunc(r.unnamed, func(dir string) bool { return dir == path.Clean(src.Path) })
	if src.Helm == nil {
		return
	}
	for _, file := range src.Helm.ValueFiles {
		if strings.HasPrefix(file, "/") || strings.HasPrefix(file, "$") {
			_, file, _ = strings.Cut(file, "/")
			r.used[path.Clean(file)] = true
		} else {
			r.used[path.Join(src.Path, file)] = true
		}
	}
}

// takeRoots reads the apps that the user has named, which may be outside the checkout.
func (c *directoryCheck) takeRoots(files []string) error {
	for _, file := range files {
		manifests, err := readManifests(file)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(manifests, declaresSubject) {
			return fmt.Errorf("--root: %s holds no Application or ApplicationSet", file)
		}
		for _, m := range manifests {
			c.inv.take(m, way{name: file})
		}
	}
	return nil
}

// followValues renders each chart with those of the files that are in or below its directory, in their order.
func (c *directoryCheck) followValues(ctx context.Context, top string, files []string) error {
	var charts []string
	values := map[string][]string{}
	for _, file := range files {
		dir, err := existingDirectory(filepath.Dir(file))
		if err == nil {
			dir, err = filepath.Rel(top, dir)
		}
		name := path.Join(filepath.ToSlash(dir), filepath.Base(file))
		if err != nil || !c.exists(name) {
			return fmt.Errorf("--values: %s is not a file of the checkout", file)
		}
		chart := path.Dir(name)
		for !c.exists(chart + "/Chart.yaml") {
			if chart == "." {
				return fmt.Errorf("--values: %s is in no chart's directory. Write an Application that names it, and pass that as --root", file)
			}
			chart = path.Dir(chart)
		}
		if values[chart] = append(values[chart], "/"+name); len(values[chart]) == 1 {
			charts = append(charts, chart)
		}
	}
	for _, chart := range charts {
		c.followChart(ctx, chart, values[chart])
	}
	return nil
}

func (c *directoryCheck) followChart(ctx context.Context, chart string, values []string) {
	app, by := directoryApp(chart), way{name: "chart " + chart}
	with := "its default values"
	if len(values) > 0 {
		app.Spec.Source.Helm, with = &api.Helm{ValueFiles: values}, "those values"
	} else {
		by.guess = &guess{"as " + by.name + " makes it with its default values", "Pass the values of chart " + chart + " with --values, or its Application with --root."}
	}
	c.charts.name(*app.Spec.Source)
	switch result, remote, err := c.render(ctx, app, true); {
	case c.missForReach(by.name, remote, err):
	case err != nil:
		c.inv.miss("The apps of chart %s were not checked: with %s, %v. %s", chart, with, err, adviceValues)
	default:
		for _, m := range result.Manifests {
			c.inv.take(m, by)
		}
		if len(values) == 0 && !slices.ContainsFunc(result.Manifests, declaresSubject) {
			c.inv.miss("Chart %s makes no app with its default values, and no Application names it. %s", chart, adviceValues)
		}
	}
}

// missForReach reports whether a render failed for something outside the checkout, and notes that its apps are missing.
func (c *directoryCheck) missForReach(what string, remote []string, err error) bool {
	switch {
	case err != nil && len(remote) > 0 && !c.fetch:
		c.inv.miss("The apps of %s were not checked: it needs %s. %s", what, remote[0], adviceFetch)
	case model.IsFault(err):
		c.inv.miss("The apps of %s were not checked: %s. %s", what, api.RedactText(err.Error()), adviceUnreached)
	default:
		return false
	}
	return true
}

// noteUnusedValues names the value files that may declare apps which nothing has led to.
func (c *directoryCheck) noteUnusedValues() {
	for _, chart := range c.charts.all {
		entries, _ := fs.ReadDir(c.files, chart) // It has been walked.
		var unused []string
		for _, entry := range entries {
			name := entry.Name()
			if ext := path.Ext(name); (ext == ".yaml" || ext == ".yml") && strings.Contains(name, "values") && name != "values.yaml" && !c.charts.used[path.Join(chart, name)] {
				unused = append(unused, name)
			}
		}
		if len(unused) > 0 {
			c.inv.miss("Chart %s makes apps, and was not rendered with %s, which may declare more. %s", chart, strings.Join(unused, ", "), adviceValues)
		}
	}
}
