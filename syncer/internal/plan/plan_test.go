package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

var groups = map[string]string{
	"Deployment": "apps", "StatefulSet": "apps", "Job": "batch", "Role": groupRBAC, "Widget": "example.com",
	"CustomResourceDefinition": "apiextensions.k8s.io", "ValidatingWebhookConfiguration": groupAdmission,
	"Application": groupArgo, "AppProject": groupArgo, "Project": "project.openshift.io",
}

var clusterScoped = []string{"Namespace", "Project", "CustomResourceDefinition", "PersistentVolume", "ValidatingWebhookConfiguration"}

// object reads "Kind name word...". A word is a state, such as "extra", or an annotation, such as "sync-wave:1".
func object(text string) Object {
	words := strings.Fields(text)
	obj := &unstructured.Unstructured{Object: map[string]any{
		"kind": words[0], "apiVersion": strings.TrimPrefix(groups[words[0]]+"/v1", "/"),
		"spec": map[string]any{"group": "example.com", "names": map[string]any{"kind": "Widget"}},
	}}
	if strings.HasSuffix(words[1], "-") {
		obj.SetGenerateName(words[1])
	} else {
		obj.SetName(words[1])
	}
	if !slices.Contains(clusterScoped, words[0]) {
		obj.SetNamespace("shop")
	}
	annotations := map[string]string{}
	for _, word := range words[2:] {
		if key, value, ok := strings.Cut(word, ":"); ok {
			if !strings.Contains(key, "/") {
				key = "argocd.argoproj.io/" + key
			}
			annotations[key] = value
		}
	}
	obj.SetAnnotations(annotations)
	m, err := manifest.New(obj, "")
	if err != nil {
		panic(err)
	}
	is := func(state string) bool { return slices.Contains(words[2:], state) }
	o := Object{Ref: m.Ref, Desired: m, Synced: is("synced"), Forbidden: is("forbidden")}
	if is("protected") {
		o.Loss = "Every token is lost."
	}
	if is("extra") || is("changed") || is("synced") {
		o.Live = &Live{UID: text, Owned: !is("foreign"), Child: is("child"), Annotations: m.Annotations}
	}
	if is("finalizer") {
		o.Live.Finalizers = []string{"example.com/cleanup"}
	}
	if is("shared") {
		o.DeclaredBy = "other"
	}
	if is("extra") {
		o.Desired = nil
	}
	return o
}

func objects(text string) []Object {
	var all []Object
	for line := range strings.SplitSeq(text, ";") {
		all = append(all, object(line))
	}
	return all
}

// brief gives waves as "Phase n: batch | batch", and then what is kept.
func brief(p Plan) string {
	var waves []string
	for _, wave := range p.Waves() {
		var batches []string
		for _, batch := range wave.Batches {
			var names []string
			for _, i := range batch {
				names = append(names, fmt.Sprint(p[i].Action, " ", p[i].Ref.Name, map[bool]string{true: "?"}[p[i].Confirm]))
			}
			batches = append(batches, strings.Join(names, ", "))
		}
		waves = append(waves, fmt.Sprintf("%s %d%s: %s", wave.Phase, wave.Wave, map[bool]string{false: " unawaited"}[wave.Await], strings.Join(batches, " | ")))
	}
	for _, step := range p {
		if step.Action == model.ActionKeep {
			waves = append(waves, "keep "+step.Ref.Name)
		}
	}
	return strings.Join(waves, "; ")
}

func options(o ...string) SyncInput {
	return SyncInput{Sync: api.SyncOperation{Prune: true, SyncOptions: o}}
}

func TestSync(t *testing.T) {
	namespace := object("Namespace shop")
	tests := map[string]struct {
		in            SyncInput
		objects, want string
	}{
		"phase, wave, kind": {
			options(), "Job post hook:PostSync; Deployment web changed; Widget w; ConfigMap b synced; ConfigMap a; Secret s sync-wave:-1; Job pre hook:PreSync sync-wave:9",
			"PreSync 9: hook pre; Sync -1: create s; Sync 0: create a, unchanged b | update web | create w; PostSync 0: hook post",
		},
		"SyncFail is one wave and awaits nothing": {
			options(), "Job a hook:SyncFail sync-wave:2; Job b hook:SyncFail; ConfigMap c", "Sync 0 unawaited: create c; SyncFail 0: hook a, hook b",
		},
		"Helm hooks, Skip and delete hooks": {
			options(), "Job a helm.sh/hook:pre-install,pre-upgrade helm.sh/hook-weight:-5; Pod t helm.sh/hook:test; Job d hook:PreDelete; Secret s hook:Skip; Job old hook:Sync extra",
			"PreSync -5: hook a",
		},
		"generated names": {
			SyncInput{Revision: "1.2.0+Build", Started: time.Unix(1700000000, 0)}, "Job m- hook:PreSync,PostSync",
			"PreSync 0: hook m-1-2-0-b-presync-1700000000; PostSync 0: hook m-1-2-0-b-postsync-1700000000",
		},
		"selective": {
			SyncInput{Sync: api.SyncOperation{Prune: true, Resources: []api.SyncResource{{Kind: "Secret", Name: "a"}}}},
			"Secret a; Secret b; Secret c extra; Job h hook:Sync", "Sync 0 unawaited: create a",
		},
		"the apply strategy runs no hooks": {
			SyncInput{Sync: api.SyncOperation{SyncStrategy: &api.SyncStrategy{Apply: &api.SyncForce{}}}}, "Secret a; Job h hook:PostSync", "Sync 0 unawaited: create a",
		},
		"ApplyOutOfSyncOnly": {options("ApplyOutOfSyncOnly=true"), "Secret a synced; Job h hook:Sync", "Sync 0: hook h"},
		"Replace and Force": {
			options("Replace=true"), "Job a synced sync-options:Force=true; Job b changed; Namespace n changed sync-options:Force=true",
			"Sync 0 unawaited: replace n | recreate a, replace b",
		},
		"Namespace and CRD come when first needed": {
			options(), "Namespace shop sync-wave:5; CustomResourceDefinition widgets.example.com sync-wave:5; Widget w sync-wave:1; Job h hook:PreSync",
			"PreSync 0: create shop | hook h; Sync 1 unawaited: create widgets.example.com | create w",
		},
		"CreateNamespace": {SyncInput{Namespace: &namespace}, "Secret a sync-wave:3", "Sync 3 unawaited: create shop | create a"},
		"prunes are mirrored and come first": {
			options(), "Secret low extra; Secret high extra sync-wave:4; Secret a; Secret last extra sync-options:PruneLast=true",
			"Sync 0: prune high | create a; Sync 4: prune low; Sync 5 unawaited: prune last",
		},
		"an object's own PruneLast wins": {
			options("PruneLast=true"), "Secret last extra; Secret first extra sync-options:PruneLast=false", "Sync 0: prune first; Sync 1 unawaited: prune last",
		},
		"what is not pruned": {
			options("Prune=confirm"), "Secret a extra sync-options:Prune=false; Secret b extra; Secret c extra shared; Secret d extra child; Secret e extra foreign; Namespace shop extra",
			"Sync 0 unawaited: prune b?; keep a; keep c; keep shop",
		},
		"a Project comes as a Namespace does": {options(), "Secret a; Project shop sync-wave:1", "Sync 0 unawaited: create shop | create a"},
		"a Project in use stays":              {options(), "Project shop extra; Secret a", "Sync 0 unawaited: create a; keep shop"},
		"a Project goes last":                 {options(), "Project shop extra; Secret a extra", "Sync 0 unawaited: prune a | prune shop"},
		"no prune unless asked":               {SyncInput{}, "Secret a extra", "keep a"},
		"no prune on a partial read":          {SyncInput{Partial: true, Sync: api.SyncOperation{Prune: true}}, "Secret a extra", "keep a"},
		"a Namespace in use stays":            {options(), "Namespace shop extra; Secret a", "Sync 0 unawaited: create a; keep shop"},
	}
	for name, test := range tests {
		test.in.Objects = objects(test.objects)
		if got := brief(Sync(test.in)); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestLongGeneratedNamesFitAndDiffer(t *testing.T) {
	long := strings.Repeat("x", 60)
	p := Sync(SyncInput{Objects: objects("Job " + long + "a- hook:Sync; Job " + long + "b- hook:Sync"), Revision: "0123456789", Started: time.Unix(1700000000, 0)})
	if a, b := p[0].Ref.Name, p[1].Ref.Name; a == b || len(a) > 63 {
		t.Errorf("names %s and %s; want two of at most 63 bytes", a, b)
	}
}

func TestDelete(t *testing.T) {
	cascade := DeleteInput{Cascade: true}
	tests := map[string]struct {
		in            DeleteInput
		objects, want string
	}{
		"tiers": {
			cascade, "Namespace shop extra; Role r extra; Deployment op extra; Widget w extra; ValidatingWebhookConfiguration v extra; AppProject p extra",
			"Delete 0: delete w | delete v | delete op | delete r | delete shop | delete p",
		},
		"highest wave first": {cascade, "Secret a extra; Secret b extra sync-wave:2", "Delete -2: delete b; Delete 0: delete a"},
		"an operator outlasts its objects": {
			cascade, "Widget w extra finalizer; Deployment op extra sync-wave:1; Role r extra sync-wave:2", "Delete 0: delete w | delete op | delete r",
		},
		"a PVC outlasts its pods": {
			cascade, "PersistentVolume v extra sync-wave:2; PersistentVolumeClaim c extra sync-wave:1; Deployment d extra; Namespace shop extra sync-wave:3",
			"Delete 0: delete d | delete c | delete shop, delete v",
		},
		"what stays": {
			DeleteInput{Cascade: true, Self: object("Application root").Ref},
			"Secret a extra sync-options:Delete=false; Secret b extra helm.sh/resource-policy:keep; Secret c extra sync-options:Delete=confirm; " +
				"CustomResourceDefinition crd extra foreign; Application root extra; Namespace shop extra; Pod p extra child",
			"Delete 0: delete c?; keep root; keep crd; keep a; keep b; keep shop",
		},
		"hooks": {
			DeleteInput{Cascade: true, Hooks: []api.Phase{api.PreDelete, api.PostDelete}},
			"Job pre hook:PreDelete synced; Job post helm.sh/hook:post-delete; Job migrate hook:Sync synced; Namespace shop synced",
			"PreDelete 0: hook pre; Delete 0: delete migrate; PostDelete 0: hook post; PostDelete 1: delete shop",
		},
		"force": {
			DeleteInput{Cascade: true, Force: true}, "Widget w extra sync-wave:3; Secret a extra; Job pre hook:PreDelete; Secret k extra sync-options:Delete=false",
			"Delete 0: delete a, delete w; keep k",
		},
		"no cascade": {DeleteInput{}, "Secret a extra", ""},
	}
	for name, test := range tests {
		test.in.Objects = objects(test.objects)
		if got := brief(Delete(test.in)); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestCure(t *testing.T) {
	tests := []struct {
		objects  string
		obstacle Obstacle
		want     bool
	}{
		{"Job h hook:PreSync; StatefulSet x changed", Immutable, false},
		{"Job h hook:PreSync; Deployment x", Invalid, false},
		{"Job h hook:PreSync; Widget x", NoKind, false},
		{"Job h hook:PreSync; Widget x", Invalid, true},
		{"Job h hook:PreSync; Secret x", NoNamespace, true},
		{"Job h hook:PostSync; Secret x", NoNamespace, false},
		{"Namespace shop; Secret x", NoNamespace, true},
		{"Namespace other; Secret x", NoNamespace, false},
		{"CustomResourceDefinition widgets.example.com changed; Widget x", Invalid, true},
		{"CustomResourceDefinition widgets.example.com synced; Widget x", Invalid, false},
		{"ServiceAccount a; Pod x", NoDependency, true},
		{"Service old extra; Service x", Taken, true},
		{"Service new; Service x", Taken, false},
		{"Job x hook:Sync synced", Taken, true},
		{"Secret a changed; ConfigMap x", Denied, false},
		{"Deployment operator; Widget x", WebhookDown, true},
	}
	for _, test := range tests {
		in := options()
		in.Objects = objects(test.objects)
		p := Sync(in)
		i := slices.IndexFunc(p, func(s Step) bool { return s.Ref.Name == "x" })
		if _, got := p.Cure(i, 0, test.obstacle, "no"); got != test.want {
			t.Errorf("%s, obstacle %d: curable is %v, want %v", test.objects, test.obstacle, got, test.want)
		}
	}
}

func TestNoPlanDeletesWhatItMustNot(t *testing.T) {
	kinds := []string{"Secret", "Deployment", "Widget", "Namespace", "CustomResourceDefinition", "PersistentVolumeClaim", "Role"}
	words := []string{
		"foreign", "child", "shared", "forbidden", "protected", "finalizer", "sync-wave:1", "sync-wave:-2", "hook:Sync", "helm.sh/resource-policy:keep",
		"sync-options:Prune=false", "sync-options:Delete=false", "sync-options:PruneLast=true", "sync-options:Force=true,Replace=true",
	}
	rapid.Check(t, func(t *rapid.T) {
		all := []Object{object("Namespace shop extra")}
		for i := range rapid.IntRange(0, 8).Draw(t, "objects") {
			all = append(all, object(fmt.Sprint(rapid.SampledFrom(kinds).Draw(t, "kind"), " o", i, " ",
				rapid.SampledFrom([]string{"extra", "extra", "synced"}).Draw(t, "state"), " ",
				strings.Join(rapid.SliceOfN(rapid.SampledFrom(words), 0, 3).Draw(t, "words"), " "))))
		}
		in := options()
		in.Objects = all
		for _, p := range []Plan{Sync(in), Delete(DeleteInput{Objects: all, Cascade: true, Force: rapid.Bool().Draw(t, "force")})} {
			for i := range p {
				if fault := wrongRemoval(p, i); fault != "" {
					t.Fatalf("%s goes although %s:\n%s", p[i].Ref, fault, brief(p))
				}
			}
		}
	})
}

func wrongRemoval(p Plan, i int) string {
	step := p[i]
	own, prune := step.Live.Annotations.Options(), step.Action == model.ActionPrune
	switch {
	case step.Write == Recreate && (IsCRD(step.Ref) || IsNamespace(step.Ref)):
		return "all that is in it goes too"
	case !step.Removes():
		return ""
	case !step.Live.Owned, step.Live.Child, step.DeclaredBy != "", step.Forbidden, IsCRD(step.Ref):
		return "it is not the app's alone"
	case step.Loss != "" && !step.Confirm:
		return "nobody confirmed it"
	case prune && (step.Desired != nil || own.Has("Prune=false") || step.Live.Annotations.IsHook()),
		!prune && (own.Has("Delete=false") || step.Live.Annotations.HelmKeeps()):
		return "it is to stay"
	}
	for _, other := range p {
		if IsNamespace(step.Ref) && other.Ref.Namespace == step.Ref.Name && (!other.Removes() || other.Compare(step.Position) > 0) {
			return "it holds " + other.Ref.Short()
		}
	}
	return ""
}

func TestLaterCure(t *testing.T) {
	for _, test := range []struct {
		objects  string
		obstacle Obstacle
		want     string
	}{
		{"Ingress x; Ingress old changed", Denied, "old"},
		{"Ingress x; Ingress old changed sync-wave:1", Denied, "old"},
		{"Ingress x; Ingress old synced", Denied, ""},
		{"Ingress x; Ingress ol changed", Denied, ""},
		{"Secret x; Secret old extra sync-wave:1", Taken, "old"},
		{"Secret x; Deployment old changed", Taken, ""},
		{"Secret x; Deployment old changed", WebhookDown, "old"},
		{"Secret x; Deployment old changed sync-wave:1", WebhookDown, ""},
		{"StatefulSet x changed; Job old hook:PostSync", Immutable, ""},
	} {
		in := options()
		in.Objects = objects(test.objects)
		p := Sync(in)
		got := ""
		if cure, ok := p.LaterCure(slices.IndexFunc(p, func(s Step) bool { return s.Ref.Name == "x" }), test.obstacle, "in conflict with shop/old"); ok {
			got = cure.Ref.Name
			in.Postponed = map[string]Position{in.Objects[0].Ref.Key(): cure.Position}
			if last := Sync(in)[1]; last.Ref.Name != "x" {
				t.Errorf("%s: when it is put off, %s still comes after it", test.objects, last.Ref)
			}
		}
		if got != test.want {
			t.Errorf("%s, obstacle %d: the cure is %q, want %q", test.objects, test.obstacle, got, test.want)
		}
	}
}
