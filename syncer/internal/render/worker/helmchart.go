package worker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/ignore"

	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/source"
)

var (
	// chartSettings are the YAML files that Helm itself parses, in a chart or in its subcharts.
	chartSettings = regexp.MustCompile(`^(charts/[^/]+/)*(Chart\.(yaml|lock)|values\.yaml|requirements\.(yaml|lock))$`)
	chartText     = regexp.MustCompile(`^(charts/[^/]+/)*(templates/|crds/|values\.schema\.json$)`)
	// chartPart is the name of a directory or an archive that Helm reads.
	chartPart = regexp.MustCompile(`^(charts/[^/]+/)*(templates|crds|charts|charts/[^/]+)$`)
)

// loadChart reads a chart, and fetches the dependencies that it does not hold, as "helm dependency build" would.
func (b helmTool) loadChart(r release) (*chart.Chart, error) {
	chartFile := r.files.label(path.Join(r.dir, "Chart.yaml"))
	ch, err := b.readChart(r.files, r.dir)
	if err != nil {
		return nil, err
	}
	if ch.Metadata.Type == "library" {
		return nil, fmt.Errorf("%s: a library chart cannot be deployed", chartFile)
	}
	held := slices.Clone(ch.Dependencies())
	for _, wanted := range ch.Metadata.Dependencies {
		named := func(sub *chart.Chart) bool { return sub.Name() == wanted.Name }
		fits := func(sub *chart.Chart) bool {
			return named(sub) && chartutil.IsCompatibleRange(wanted.Version, sub.Metadata.Version)
		}
		if slices.ContainsFunc(held, named) || slices.ContainsFunc(ch.Dependencies(), fits) {
			continue
		}
		sub, err := b.dependency(r, wanted, lockedVersion(ch.Lock, wanted))
		if err != nil {
			return nil, fmt.Errorf("%s: dependency %s: %w", chartFile, wanted.Name, err)
		}
		ch.AddDependency(sub)
	}
	return ch, nil
}

// lockedVersion skips a lock that no longer fits Chart.yaml.
func lockedVersion(lock *chart.Lock, wanted *chart.Dependency) string {
	for _, locked := range orEmpty(lock).Dependencies {
		if locked != nil && locked.Name == wanted.Name && (wanted.Version == "" || chartutil.IsCompatibleRange(wanted.Version, locked.Version)) {
			return locked.Version
		}
	}
	return wanted.Version
}

func (b helmTool) dependency(r release, wanted *chart.Dependency, version string) (*chart.Chart, error) {
	dir, isLocal := strings.CutPrefix(wanted.Repository, "file://")
	switch {
	case wanted.Repository == "":
		return nil, errors.New("it has no repository, and is not in the chart's charts directory")
	case isLocal && path.IsAbs(dir):
		return nil, fmt.Errorf("%s: %w", dir, source.ErrOutside)
	case isLocal:
		sub, err := b.readChart(r.files, path.Join(r.dir, dir))
		if err == nil && wanted.Version != "" && !chartutil.IsCompatibleRange(wanted.Version, sub.Metadata.Version) {
			err = fmt.Errorf("%s has version %s, not %s", wanted.Repository, sub.Metadata.Version, wanted.Version)
		}
		return sub, err
	}
	spec := source.Spec{Protocol: source.Chart, URL: wanted.Repository, Chart: wanted.Name, Revision: version, PassCredentials: r.passCredentials}
	files, err := b.open(spec, wanted.Name)
	if err != nil {
		return nil, err
	}
	return b.readChart(files, "")
}

func (b helmTool) readChart(t *tree, dir string) (*chart.Chart, error) {
	if _, err := t.read(path.Join(dir, "Chart.yaml")); err != nil {
		return nil, err
	}
	rules, err := ignoreRules(t, dir)
	if err != nil {
		return nil, err
	}
	directory := &chartDirectory{tree: t, dir: dir, rules: rules}
	if err := directory.read("", nil); err != nil {
		return nil, err
	}
	if err := directory.checkContents(); err != nil {
		return nil, err
	}
	values, err := b.parseSettings(directory)
	if err != nil {
		return nil, err
	}
	archive.MaxDecompressedChartSize = b.UnpackedBytes
	ch, err := loader.LoadFiles(directory.files)
	if err != nil {
		return nil, document.In(t.label(path.Join(dir, "Chart.yaml")), err)
	}
	ch.Values = values
	return ch, nil
}

// parseSettings reads a chart's YAML files ahead of Helm's loader, which would take one with a stray indent for a shorter one.
// It returns the chart's own values, and spares the loader parsing those again.
func (b helmTool) parseSettings(directory *chartDirectory) (values map[string]any, err error) {
	for _, file := range directory.files {
		if !chartSettings.MatchString(file.Name) {
			continue
		}
		parsed, err := b.parseMapping(directory.tree.label(path.Join(directory.dir, file.Name)), file.Data)
		switch {
		case err != nil:
		case file.Name == "values.yaml":
			values, file.Data = withFloats(parsed), nil
		case path.Base(file.Name) == "Chart.yaml":
			// The loader reads only the first document, even if that is empty.
			file.Data, err = json.Marshal(parsed)
		}
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

func ignoreRules(t *tree, dir string) (*ignore.Rules, error) {
	file := path.Join(dir, ignore.HelmIgnore)
	data, err := t.readAnyway(file) // A rule may well be the path of a file.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(document.Text(data)))
	if err != nil {
		return nil, document.In(t.label(file), err)
	}
	rules.AddDefaults()
	return rules, nil
}

type chartDirectory struct {
	tree  *tree
	dir   string
	rules *ignore.Rules
	files []*archive.BufferedFile
}

// read follows links to directories, as Helm does. links are those that led here, so that a loop ends.
func (c *chartDirectory) read(below string, links []string) error {
	return c.tree.walk(c.dir, below, func(name string, kind source.Kind) (bool, error) {
		if c.rules.Ignore(name, kindInfo{kind: kind}) {
			return false, nil
		}
		if kind == source.Directory {
			return true, nil
		}
		if kind == source.Link {
			return false, c.follow(name, links)
		}
		return false, c.add(name)
	})
}

func (c *chartDirectory) follow(name string, links []string) error {
	target, err := c.tree.stat(path.Join(c.dir, name))
	switch {
	case err != nil:
		return err
	case target.Kind != source.Directory:
		return c.add(name)
	case c.rules.Ignore(name, kindInfo{kind: source.Directory}):
		return nil
	case slices.Contains(links, target.Path):
		return document.In(c.tree.label(path.Join(c.dir, name)), source.ErrLinkLoop)
	}
	return c.read(name, append(links, target.Path))
}

func (c *chartDirectory) add(name string) error {
	data, err := c.tree.readAnyway(path.Join(c.dir, name))
	if chartSettings.MatchString(name) || chartText.MatchString(name) {
		data = document.Text(data)
	}
	// Helm's own loader takes the mark off every file.
	c.files = append(c.files, &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(data, []byte("\ufeff"))})
	return err
}

// checkContents refuses the files that the chart is made of, or that it names, if they only stand for their content.
// Any other, such as a logo in Git LFS or the encrypted values of another app, does no harm.
func (c *chartDirectory) checkContents() error {
	for _, file := range c.files {
		err := c.tree.checkContent(path.Join(c.dir, file.Name), file.Data)
		if err == nil || file.Name == ignore.HelmIgnore {
			continue
		}
		names := []string{path.Base(file.Name), path.Base(path.Dir(file.Name)) + "/*", `"` + path.Base(file.Name) + "/"}
		isNamed := slices.ContainsFunc(c.files, func(other *archive.BufferedFile) bool {
			return (chartSettings.MatchString(other.Name) || chartText.MatchString(other.Name)) && path.Base(other.Name) != "Chart.yaml" &&
				slices.ContainsFunc(names, func(name string) bool { return bytes.Contains(other.Data, []byte(name)) })
		})
		if chartSettings.MatchString(file.Name) || chartText.MatchString(file.Name) || chartPart.MatchString(file.Name) || isNamed && path.Ext(file.Name) != ".md" {
			return err
		}
	}
	return nil
}

// kindInfo answers the one question that Helm's ignore rules ask of a file.
type kindInfo struct {
	fs.FileInfo
	kind source.Kind
}

func (i kindInfo) IsDir() bool { return i.kind == source.Directory }
