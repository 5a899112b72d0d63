package worker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

const mostNamed = 3

// noteHelm3 renders the chart as Helm 3 would, where that is known to differ, and names the objects that come out otherwise.
// top is values that no render has changed yet, and funcs is as it was before the chart's own render.
func (b helmTool) noteHelm3(r release, ch *chart.Chart, top common.Values, funcs chartFuncs, rendered map[string]string, objects []object) {
	values, _ := top["Values"].(common.Values)
	cause := "keeps the blank lines at the end of a template"
	if nulls := restoreNulls(ch, values, r.values, ""); len(nulls) > 0 {
		var err error
		if rendered, err = (engine.Engine{CustomTemplateFuncs: funcs.funcMap()}).RenderWithContext(context.Background(), ch, top); err != nil {
			return // Then nobody has deployed it with Helm 3.
		}
		cause = fmt.Sprintf("drops the chart's null defaults, such as %s", strings.Join(nulls[:min(len(nulls), mostNamed)], ", "))
	}
	others, err := b.collect(r, ch, rendered, true)
	if err != nil {
		return
	}
	sides := map[model.Ref][2]map[string]any{}
	for side, all := range [][]object{objects, others} {
		for _, obj := range all {
			both := sides[manifest.RefOf(obj.Unstructured)]
			both[side] = obj.Object
			sides[manifest.RefOf(obj.Unstructured)] = both
		}
	}
	var names []string
	for _, ref := range slices.SortedFunc(maps.Keys(sides), model.Ref.Compare) {
		if len(fields.Diff(sides[ref][0], sides[ref][1])) > 0 {
			names = append(names, ref.Short())
		}
	}
	if len(names) > mostNamed {
		names = append(names[:mostNamed], fmt.Sprintf("%d more", len(names)-mostNamed))
	}
	if len(names) > 0 {
		b.output.Helm3 = append(b.output.Helm3, fmt.Sprintf("Headway has Helm 4, which %s. So chart %s renders %s differently than with Helm 3, which Argo CD has before 3.5.",
			cause, ch.Name(), strings.Join(names, ", ")))
	}
}

// restoreNulls puts the null defaults of a chart and its subcharts back, unless they were set to null from above. It returns their keys.
func restoreNulls(ch *chart.Chart, values, given map[string]any, prefix string) []string {
	var restored []string
	var restore func(defaults, values, given map[string]any, prefix string)
	restore = func(defaults, values, given map[string]any, prefix string) {
		for _, key := range slices.Sorted(maps.Keys(defaults)) {
			_, isSet := values[key]
			_, isGiven := given[key]
			if inner := fields.Map(values, key); inner != nil {
				restore(fields.Map(defaults, key), inner, fields.Map(given, key), prefix+key+".")
			} else if defaults[key] == nil && !isSet && !isGiven {
				values[key], restored = nil, append(restored, prefix+key)
			}
		}
	}
	own := maps.Clone(ch.Values)
	for _, sub := range ch.Dependencies() {
		delete(own, sub.Name())
		if inner := fields.Map(values, sub.Name()); inner != nil {
			above := mergeValues(fields.Map(ch.Values, sub.Name()), fields.Map(given, sub.Name()))
			restored = append(restored, restoreNulls(sub, inner, above, prefix+sub.Name()+".")...)
		}
	}
	restore(own, values, given, prefix)
	return restored
}
