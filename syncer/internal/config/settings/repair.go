package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/pattern"
)

// limitingKeys keep Headway from changing, deleting or revealing something.
const limitingKeys = "{resource.{customizations,customizations.ignoreDifferences.*,exclusions,inclusions,compareoptions,sensitive.mask.annotations}," +
	"application.{resourceTrackingMethod,instanceLabelKey,sync.*},installationID,globalProjects,cluster.inClusterEnabled,admin.enabled," +
	"{helm,kustomize,jsonnet}.enable," + setKey + "{policy,dryrun,enable.*,global.*,allowed.*}}"

// repair puts last good values into a new version of a ConfigMap.
type repair struct {
	name   string
	before map[string]string
	in     Input
	report func(error)
}

// of returns the data to use, and the data to remember as good.
func (r repair) of(data map[string]string) (use, remember map[string]string) {
	use = map[string]string{}
	maps.Copy(use, data)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		old, had := r.before[key]
		if had && old == data[key] {
			continue
		}
		switch err := r.check(key, data[key]); {
		case err == nil:
		case had && r.check(key, old) == nil:
			use[key] = old
			r.report(fmt.Errorf("%w. Its last good value holds", err))
		case !had && isIgnoreRule(key):
			delete(use, key)
			r.report(fmt.Errorf("%w. It is not used until this is fixed", err))
		}
	}
	remember = maps.Clone(use)
	for _, key := range slices.Sorted(maps.Keys(r.before)) {
		if _, kept := data[key]; kept || r.before[key] == "" || !pattern.Match(limitingKeys, key) {
			continue
		}
		if typo := r.misspelling(key, data); typo != "" {
			use[key], remember[key] = r.before[key], r.before[key]
			delete(remember, typo) // It must still be new at the next look.
			r.report(fmt.Errorf("%s in %s: it looks like a misspelling of %s, whose last good value holds. To remove that key, set it to \"\"", typo, r.name, key))
		}
	}
	return use, remember
}

// misspelling returns a new key that is nearly the one that has gone.
func (r repair) misspelling(gone string, data map[string]string) string {
	const mostTypos = 2
	for _, key := range slices.Sorted(maps.Keys(data)) {
		_, had := r.before[key]
		genuine := slices.Contains([]string{"resource.exclusions", "resource.inclusions"}, key)
		if !had && !genuine && levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(gone)) <= mostTypos {
			return key
		}
	}
	return ""
}

// check says why one value cannot be used. A health script is not checked: a broken one stops its objects.
func (r repair) check(key, value string) error {
	s := &Snapshot{}
	cm := configMap{name: r.name, data: map[string]string{key: value}, snapshot: s}
	switch {
	case r.name == rbacName:
	case r.name == ParamsName:
		s.readParams(cm)
	case isIgnoreRule(key):
		s.checkIgnoreRules(cm)
	case key == globalProjectsKey:
		in := r.in
		for name := range in.lastGlobalProjects { // A project that has vanished is no fault of this key.
			in.Projects = append(slices.Clip(in.Projects), &api.AppProject{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		s.readProjects(in, cm)
	default:
		s.readConfig(cm)
		readKnownTypeFields(cm, s.problem)
	}
	if len(s.Problems) > 0 {
		return errors.New(s.Problems[0])
	}
	return nil
}
