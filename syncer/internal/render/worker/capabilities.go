package worker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

// setCapabilities fills in from the cluster what the app does not set.
func (b helmTool) setCapabilities(r *release, version string, apiVersions []string) {
	if r.kubeVersion, r.apiVersions = version, apiVersions; version != "" && len(apiVersions) > 0 {
		return
	}
	cluster := b.ask(Query{Op: Capabilities})
	if r.kubeVersion, r.clusterAPIs = cmp.Or(version, cluster.Text), len(apiVersions) == 0; r.clusterAPIs {
		r.apiVersions = cluster.APIVersions
	}
}

func (r release) capabilitiesFor(ch *chart.Chart) (*common.Capabilities, error) {
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.APIVersions = slices.Concat(capabilities.APIVersions, r.apiVersions)
	if r.kubeVersion != "" {
		// To semverCompare, a vendor's suffix as in v1.34.1-eks-1 is a pre-release, and outside every plain range.
		plain, _, _ := strings.Cut(strings.ReplaceAll(r.kubeVersion, "+", "-"), "-")
		version, err := common.ParseKubeVersion(plain)
		if err != nil {
			return nil, fmt.Errorf("the Kubernetes version %q is not of the form 1.34.0", r.kubeVersion)
		}
		capabilities.KubeVersion = *version
	}
	if want := ch.Metadata.KubeVersion; want != "" && !chartutil.IsCompatibleRange(want, capabilities.KubeVersion.String()) {
		return nil, fmt.Errorf("the chart needs Kubernetes %s, not %s", want, capabilities.KubeVersion.Version)
	}
	return capabilities, nil
}

// usedAPIs is what the chart that is being rendered has read of its list of APIs. A process renders one chart at a time,
// and the list must stay a slice for templates to range over, so it has no other place for this.
var usedAPIs struct {
	names map[string]bool
	whole bool
}

// apiList is Helm's VersionSet, and notes how it is used.
type apiList []string

// Has is called by templates.
func (l apiList) Has(name string) bool {
	usedAPIs.names[name] = true
	return slices.Contains(l, name)
}

func (l apiList) whole() []string {
	usedAPIs.whole = true
	return l
}

func (l apiList) String() string               { return fmt.Sprint(l.whole()) }
func (l apiList) MarshalJSON() ([]byte, error) { return json.Marshal(l.whole()) }
func (l apiList) MarshalYAML() (any, error)    { return l.whole(), nil }

// notedCapabilities has the fields of Helm's, in their order.
type notedCapabilities struct {
	KubeVersion common.KubeVersion
	APIVersions apiList
	HelmVersion any
}

// otherUse finds the list where it is not asked about one name, as in a range. No method is called for that.
func otherUse(text []byte) bool {
	return bytes.Count(text, []byte("APIVersions")) != bytes.Count(text, []byte("APIVersions.Has"))
}

// noteAPIs has a chart's use of .Capabilities.APIVersions recorded among the render's inputs, once done is called.
// So a new CRD renders only the charts that have asked about it.
func (b helmTool) noteAPIs(ch *chart.Chart, top common.Values) (done func()) {
	given, _ := top["Capabilities"].(*common.Capabilities)
	top["Capabilities"] = &notedCapabilities{given.KubeVersion, apiList(given.APIVersions), given.HelmVersion}
	values, _ := json.Marshal(top["Values"]) // A template in a value is text, which is encoded.
	usedAPIs.names, usedAPIs.whole = map[string]bool{}, otherUse(values) || hasOtherUse(ch)
	return func() {
		if usedAPIs.whole {
			b.ask(Query{Op: AllAPIs})
			return
		}
		for _, name := range slices.Sorted(maps.Keys(usedAPIs.names)) {
			b.ask(Query{Op: HasAPI, Path: name})
		}
	}
}

func hasOtherUse(ch *chart.Chart) bool {
	uses := func(file *common.File) bool { return !strings.HasSuffix(file.Name, ".md") && otherUse(file.Data) }
	return slices.ContainsFunc(ch.Templates, uses) || slices.ContainsFunc(ch.Files, uses) || slices.ContainsFunc(ch.Dependencies(), hasOtherUse)
}
