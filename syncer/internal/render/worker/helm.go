package worker

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"headway/syncer/internal/kube/document"
)

var (
	testHooks  = []string{"test", "test-success"}
	knownHooks = append([]string{
		"pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-delete", "post-delete", "pre-rollback", "post-rollback",
	}, testHooks...)
)

// release is one run of "helm template".
type release struct {
	files *tree
	dir   string

	name, namespace string
	values          map[string]any
	kubeVersion     string
	apiVersions     []string
	// clusterAPIs means that apiVersions are the cluster's.
	clusterAPIs bool

	skipCRDs, skipTests, skipHooks, skipSchema, passCredentials bool
}

func (b helmTool) Render() error {
	options := orEmpty(b.Source.Helm)
	if !slices.Contains([]string{"", "v3", "v4"}, options.Version) {
		return fmt.Errorf("helm.version %q is not supported; remove it", options.Version)
	}
	values, err := b.helmValues(options)
	if err != nil {
		return err
	}
	r := release{
		files: b.own, dir: b.dir, values: values,
		name: cmp.Or(options.ReleaseName, b.AppName), namespace: cmp.Or(options.Namespace, b.Namespace),
		skipCRDs: options.SkipCRDs, skipTests: options.SkipTests, skipSchema: options.SkipSchemaValidation, passCredentials: options.PassCredentials,
	}
	b.setCapabilities(&r, options.KubeVersion, options.APIVersions)
	objects, err := b.template(r)
	if err != nil {
		return err
	}
	return b.emit(objects)
}

func (b helmTool) template(r release) ([]object, error) {
	ch, err := b.loadChart(r)
	if err != nil {
		return nil, err
	}
	chartFile := r.files.label(path.Join(r.dir, "Chart.yaml"))
	capabilities, err := r.capabilitiesFor(ch)
	if err != nil {
		return nil, document.In(chartFile, err)
	}
	values := copyValues(r.values)
	if err := chartutil.ProcessDependencies(ch, values); err != nil {
		return nil, document.In(chartFile, err)
	}
	options := common.ReleaseOptions{Name: r.name, Namespace: cmp.Or(r.namespace, "default"), Revision: 1, IsInstall: true}
	// Helm's own check of the schema would read files and URLs.
	top, err := commonutil.ToRenderValuesWithSchemaValidation(ch, values, options, capabilities, true)
	if err != nil {
		return nil, document.In(chartFile, err)
	}
	all, _ := top["Values"].(common.Values)
	if r.clusterAPIs {
		defer b.noteAPIs(ch, top)()
	}
	if !r.skipSchema && !b.sops.scramble {
		if err := b.checkSchemas(r, ch, all); err != nil {
			return nil, err
		}
	}
	funcs := *b.funcs
	funcs.trace = Trace{Draws: slices.Clone(funcs.trace.Draws)}
	// Only Helm's own lookup uses the context. A render is ended by ending the process.
	rendered, err := engine.Engine{CustomTemplateFuncs: b.funcs.funcMap()}.RenderWithContext(context.Background(), ch, top)
	if err != nil {
		return nil, b.explain(r, ch, all, err)
	}
	objects, err := b.collect(r, ch, rendered, false)
	if err != nil {
		return nil, err
	}
	if err := checkValuesDecrypted(all, objects); err != nil {
		return nil, document.In(r.files.label(r.dir), err)
	}
	if b.Helm3 {
		if top, err := commonutil.ToRenderValuesWithSchemaValidation(ch, values, options, capabilities, true); err == nil {
			b.noteHelm3(r, ch, top, funcs, rendered, objects)
		}
	}
	return objects, nil
}

// label turns Helm's name for a file, which begins with the chart's name, into its path.
func (r release) label(file string) string {
	_, rest, _ := strings.Cut(file, "/")
	return r.files.label(path.Join(r.dir, rest))
}
