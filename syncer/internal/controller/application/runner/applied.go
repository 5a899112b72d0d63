package runner

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/health"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// What the history keeps of one operation. docs/dashboard.md states these.
const (
	changeBytes, changesBytes = 512 << 10, 4 << 20
	mostParameters            = 100
	mostLeftOut, mostImages   = 20, 20
)

// witness has the changes of a sync recorded with it.
func (s *syncRun) witness() *executor.Witness {
	return &executor.Witness{
		Missed: func() { s.journal.edit(func(r *record) { r.op.Applied.Kept = model.KeptSome }) },
		Saw: func(action model.Action, before, after *unstructured.Unstructured) {
			change, differs := diff.Changed(before, after, s.env.Settings())
			if !differs {
				return
			}
			change.Action, change.Before, change.After = action, s.env.HideJSON(change.Before), s.env.HideJSON(change.After)
			old := health.Images(before)
			// Without the states, it cannot be told whether an image was decrypted.
			brought := slices.DeleteFunc(health.Images(after), func(image string) bool {
				return slices.Contains(old, image) || !bytes.Contains(change.After, []byte(image))
			})
			s.journal.edit(func(r *record) { r.addChange(change, brought) })
		},
	}
}

func (r *record) addChange(change model.Change, images []string) {
	if size := len(change.Before) + len(change.After); size > changeBytes || r.changeBytes+size > changesBytes {
		change.Before, change.After, change.Note = nil, nil, "This diff was too large to keep."
	} else {
		r.changeBytes += size
	}
	change.At = time.Now().Truncate(time.Microsecond)
	if n := len(r.op.Changes); n > 0 && !change.At.After(r.op.Changes[n-1].At) {
		change.At = r.op.Changes[n-1].At.Add(time.Microsecond)
	}
	r.op.Changes = append(r.op.Changes, change)
	for _, image := range images {
		if known := &r.op.Applied.Images; len(*known) < mostImages && !slices.Contains(*known, image) {
			*known = append(*known, image)
		}
	}
}

// describe notes what sets this plan apart from another of the same revisions.
func (s *syncRun) describe(p *syncPlan) {
	var leftOut []model.Ref
	if len(s.op.Sync.Resources) > 0 {
		planned := map[model.Ref]bool{}
		for _, step := range p.steps {
			planned[step.Ref] = true
		}
		for _, o := range p.objects {
			if !o.Synced && !planned[o.Ref] && !o.Annotations().IsHook() && len(leftOut) < mostLeftOut {
				leftOut = append(leftOut, o.Ref)
			}
		}
	}
	parameters := parametersOf(s.journal.state().SyncResult.AllSources(), p.objects)
	s.journal.edit(func(r *record) { r.op.Applied.LeftOut, r.op.Applied.Parameters = leftOut, parameters })
}

var (
	secretName = regexp.MustCompile(`(?i)pass|pwd|secret|token|key|credential|auth|salt|cert`)
	harmless   = regexp.MustCompile(`^(true|false|null|\d{0,3})$`)
)

// parametersOf keeps a value only if a manifest other than a Secret shows it anyway, and its name is not that of a secret.
func parametersOf(sources []api.Source, objects []plan.Object) (all []api.Info) {
	add := func(name, value string) {
		if len(all) == mostParameters {
			return
		}
		public := func(o plan.Object) bool {
			return o.Desired != nil && !kube.IsSecret(o.Ref) && bytes.Contains(o.Desired.JSON, []byte(value))
		}
		if secretName.MatchString(name) || !harmless.MatchString(value) && !slices.ContainsFunc(objects, public) {
			value = "++++++++"
		}
		all = append(all, api.Info{Name: model.Shorten(name, model.LineLength), Value: model.Shorten(value, model.LineLength)})
	}
	for _, source := range sources {
		for _, image := range cmp.Or(source.Kustomize, &api.Kustomize{}).Images {
			name, replacement, renames := strings.Cut(image, "=")
			if !renames {
				replacement = name
			}
			all = append(all, api.Info{Name: "image " + name, Value: replacement})
		}
		helm := cmp.Or(source.Helm, &api.Helm{})
		for _, parameter := range helm.Parameters {
			add(parameter.Name, parameter.Value)
		}
		for _, value := range inlineValues(helm) {
			add(value.Name, value.Value)
		}
	}
	return all
}

func inlineValues(helm *api.Helm) (all []api.Info) {
	text := []byte(helm.Values)
	if helm.ValuesObject != nil {
		text = helm.ValuesObject.Raw
	}
	var values map[string]any
	_ = yaml.Unmarshal(text, &values) // The render has read them.
	fields.Walk(values, func(path fields.Path, value any) {
		switch value.(type) {
		case map[string]any, []any:
		default:
			all = append(all, api.Info{Name: path.String(), Value: fmt.Sprint(value)})
		}
	})
	slices.SortFunc(all, func(a, b api.Info) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// beginApplied says how whole the record of a sync will be. What an earlier process changed just before it died may not have been stored.
func beginApplied(op *model.Operation, state *api.OperationState) {
	if op.Kind.Deletes() || op.DryRun {
		return
	}
	if op.Applied.Kept = model.KeptAll; operation.ProgressOf(state).Attempt.Started() || state.RetryCount > 0 {
		op.Applied.Kept = model.KeptSome
	}
}
