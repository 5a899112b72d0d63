package offline

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/internal/argocd"
	"headway/syncer/internal/config/feature"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/model"
)

// Finding is a field or setting that would not simply work.
type Finding = feature.Finding

// Verdict is how an app or a set would fare under Headway.
type Verdict string

// The verdicts.
const (
	Works   Verdict = "works"
	Differs Verdict = "differs"
	// Unknown is for whatever was not rendered, unless it is known to be blocked.
	Unknown Verdict = "unknown"
	Blocked Verdict = "blocked"
)

// Report is the result of a check.
type Report struct {
	Items []Item `json:"items"`
	// Settings are findings that belong to no one app.
	Settings []Finding `json:"settings"`
	// WorkingSettings are the keys of argocd-cm and argocd-cmd-params-cm that need no change.
	WorkingSettings []string `json:"workingSettings"`
	// Notes say what could not be checked.
	Notes []string `json:"notes"`
	// Incomplete means that there may be apps which are not among the items.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Item is the verdict on one Application or ApplicationSet.
type Item struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Origin is the file, or the set or app that makes it. It is empty for an object of the cluster.
	Origin   string    `json:"origin,omitempty"`
	Verdict  Verdict   `json:"verdict"`
	Findings []Finding `json:"findings"`
	// InstallsArgoCD marks an app that manages Argo CD itself.
	InstallsArgoCD bool `json:"installsArgoCD,omitempty"`
	// Unrendered says why the verdict rests on the spec alone: an app was not rendered, or a set not expanded.
	Unrendered string `json:"unrendered,omitempty"`
	// Advice says how that can be checked.
	Advice string `json:"advice,omitempty"`
	// Tried means that it was compared with the cluster, and that Changes are all that Headway would do there.
	Tried   bool                `json:"tried,omitempty"`
	Changes []model.TrialChange `json:"changes,omitempty"`
}

// Count returns how many items have this verdict.
func (r *Report) Count(verdict Verdict) int {
	count := 0
	for _, item := range r.Items {
		if item.Verdict == verdict {
			count++
		}
	}
	return count
}

// subject is an app or a set, with what has been learnt of it so far. One that cannot be read has neither.
type subject struct {
	Item
	app *api.Application
	set *api.ApplicationSet
	// objects are those that the app deploys, where they are known.
	objects []model.Ref
	// needs are the addresses outside the checkout that the app's render asked for.
	needs []string
	// generated is whether a set's apps are among the subjects, so that its template needs no check of its own.
	generated bool
	// ways are all those by which the check came upon it.
	ways []way
}

func (s *subject) add(findings ...Finding) { s.Findings = append(s.Findings, findings...) }

func (s *subject) unknown(why, advice string) { s.Unrendered, s.Advice = why, advice }

// judge gives the verdicts. Only in a cluster is the lack of a project or of a cluster's Secret a fact.
func (inv *inventory) judge(snapshot *settings.Snapshot, controlNamespace func(*subject) string, complete bool) *Report {
	report := &Report{
		Settings: slices.Concat(feature.OfSettings(snapshot), inv.findings, feature.Always()), WorkingSettings: feature.WorkingSettings(snapshot),
		Notes: append([]string{}, inv.notes...), Incomplete: inv.incomplete,
	}
	guesses := inv.guesses()
	for _, s := range inv.subjects {
		switch namespace := controlNamespace(s); {
		case s.app != nil:
			s.judgeApp(snapshot, namespace, complete)
		case s.set != nil:
			s.judgeSet(snapshot, namespace)
		}
		if guess := guesses[s]; guess != nil {
			s.doubt(*guess)
		}
		report.Items = append(report.Items, s.item())
	}
	slices.SortStableFunc(report.Items, func(a, b Item) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace))
	})
	return report
}

func (s *subject) judgeApp(snapshot *settings.Snapshot, namespace string, complete bool) {
	spec := &s.app.Spec
	s.Findings = append(feature.Foresee(snapshot, s.app, namespace), s.Findings...)
	if _, ok := snapshot.Project(spec.ProjectName()); complete && !ok {
		s.add(Finding{Support: feature.Blocks, Where: "spec.project", Message: "Project " + spec.ProjectName() + " does not exist."})
	}
	if _, err := snapshot.Cluster(spec.Destination, spec.ProjectName()); complete && model.CodeOf(err) == model.NotFound {
		s.add(feature.Refused("spec.destination", err))
	}
	for _, address := range s.needs {
		s.add(feature.OfReach(snapshot, s.app, namespace, address)...)
	}
	var kinds []schema.GroupKind
	for _, ref := range s.objects {
		kinds = append(kinds, ref.GroupKind())
	}
	s.add(feature.OfKinds(snapshot.Health, kinds)...)
	if s.InstallsArgoCD = s.InstallsArgoCD || argocd.IsSourceOf(spec); s.InstallsArgoCD {
		s.add(feature.InstallsArgoCD())
	}
}

func (s *subject) judgeSet(snapshot *settings.Snapshot, namespace string) {
	if s.Origin == "" && s.Namespace != namespace && !project.MatchNamespace(snapshot.Params.SetNamespaces, s.Namespace) { // In a checkout, a tool may set another namespace yet.
		s.add(feature.OutsideControlNamespace(s.set))
	}
	s.add(feature.OfSet(s.set)...)
	if s.generated {
		return
	}
	template := &api.Application{Spec: s.set.Spec.Template.Spec}
	for _, finding := range feature.Unsupported(snapshot, template) {
		finding.Where = "template: " + finding.Where
		s.add(finding)
	}
	if s.InstallsArgoCD = argocd.IsSourceOf(&template.Spec); s.InstallsArgoCD {
		s.add(feature.InstallsArgoCD())
	}
}

func (s *subject) item() Item {
	item := s.Item
	item.Verdict, item.Findings = Works, []Finding{}
	for _, finding := range s.Findings {
		if !slices.Contains(item.Findings, finding) {
			item.Findings = append(item.Findings, finding)
		}
		if finding.Blocks() {
			item.Verdict = Blocked
		} else if item.Verdict == Works {
			item.Verdict = Differs
		}
	}
	if item.Unrendered != "" && item.Verdict != Blocked {
		item.Verdict = Unknown
	}
	return item
}
