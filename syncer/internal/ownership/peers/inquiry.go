package peers

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// Uncertainty is why it is not known that no other app wants an object.
type Uncertainty struct {
	Ref model.Ref
	// Who may want it, such as "app shop", and Why is a clause on what is not known.
	Who, Why string
	// Brief marks an uncertainty that only waits for a comparison or for a set's generators.
	Brief bool
}

func (d *Uncertainty) String() string {
	return fmt.Sprintf("%s may declare %s, and %s", d.Who, d.Ref, d.Why)
}

// Inquiry asks, for an app that is about to delete objects, whether it is known what every app declares that may want them.
//
// An app may want an object if it shares a repository with this one, as one commit can move it, or if it uses its namespace.
// It is known once it has rendered one of the Commits, or has read its repositories after Since, and has caught up
// with every commit that it has heard of. Answers from two different commits could both miss an object that moves twice.
//
// An Inquiry is for one goroutine at a time.
type Inquiry struct {
	Fleet *Fleet
	// ID, App, Server and Repositories are those of the app that asks.
	ID           string
	App          *api.Application
	Server       string
	Repositories ownership.Repositories
	// Since is when the app began to render, and Commits are those that it rendered.
	Since   time.Time
	Commits []string
	// Head holds the revisions of a sync that follows git. The app's own later commits then have a say too.
	Head []string
	// Children are those that the app's own operation is about to write.
	Children []Child

	// aliased marks a repository that is read under several URLs or credentials.
	aliased bool
	// changedAt is the later of Since and the last change that this process has heard of in the repositories.
	changedAt time.Time
}

// DeclaredAgain returns those of the objects that a newer commit has brought back into the app itself.
func (q *Inquiry) DeclaredAgain(refs []model.Ref) []model.Ref {
	self, presence := q.Fleet.App(q.ID)
	if len(q.Head) == 0 || presence != Present || self.Comparison == nil || q.atHead(self) || self.behind() {
		return nil
	}
	declared := map[model.Ref]bool{}
	for _, r := range self.Resources {
		declared[model.RefOf(r)] = !r.RequiresPruning && !r.Hook
	}
	return slices.DeleteFunc(slices.Clone(refs), func(ref model.Ref) bool { return !declared[ref] })
}

func (q *Inquiry) atHead(app App) bool {
	return app.ID == q.ID && slices.Equal(app.Comparison.Revisions, q.Head)
}

// Uncertainty says why it is not known that no app wants one of the objects, or returns nil.
// With ask, it has the apps that are not known read their repositories; without, it reports only a lasting uncertainty.
func (q *Inquiry) Uncertainty(refs []model.Ref, ask bool) *Uncertainty {
	q.followAliases()
	r := &round{Inquiry: q, refs: refs, ask: ask}
	r.checkChildren(q.ID, q.Children, true)
	// A parent makes a set, and a set makes an app. Each is looked at after its maker, so that none that is new is missed.
	appsErr := r.checkApps()
	sets, setsErr := q.Fleet.Sets()
	for _, set := range sets {
		r.checkSet(set)
	}
	switch {
	case cmp.Or(appsErr, setsErr, r.checkApps()) != nil:
		return &Uncertainty{Ref: refs[0], Who: "another app", Why: "the apps have not been listed yet", Brief: true}
	case ask:
		return cmp.Or(r.lasting, r.brief)
	}
	return r.lasting
}

// followAliases covers apps that hear of commits apart, as through a mirror. One may have let go of an object at a
// commit that another has not heard of, so only a read after the last change that any of them saw counts.
func (q *Inquiry) followAliases() {
	changes := q.Fleet.LastChanges(func(url string) bool { return q.Repositories.Has(ownership.RepositoryOf(url)) })
	q.changedAt = slices.MaxFunc(append(changes, q.Since), time.Time.Compare)
	if q.aliased = q.aliased || len(changes) > 1; q.aliased {
		q.Commits, q.Since = nil, q.changedAt
	}
}

// since is the time after which an app or a set must have read its repositories.
func (q *Inquiry) since(remote bool) time.Time {
	if remote {
		return q.changedAt
	}
	return q.Since
}

// round is one look at all apps and sets.
type round struct {
	*Inquiry
	refs           []model.Ref
	ask            bool
	brief, lasting *Uncertainty
}

func (r *round) note(uncertainty Uncertainty) {
	if uncertainty.Brief {
		r.brief = cmp.Or(r.brief, &uncertainty)
	} else {
		r.lasting = cmp.Or(r.lasting, &uncertainty)
	}
}

func (r *round) checkApps() error {
	apps, err := r.Fleet.Apps()
	claimed := r.claimed()
	for other := range apps {
		if other.Object.DeletionTimestamp == nil && (other.ID != r.ID || len(r.Head) > 0) {
			r.checkApp(other, claimed[other.ID])
		}
	}
	return err
}

func (r *round) checkApp(other App, claimed model.Ref) {
	compared := other.compared()
	if compared && r.isKnown(other) {
		if children := other.Comparison.Children; !r.atHead(other) {
			r.checkChildren(other.ID, children, len(children) > 0 && r.Repositories.Overlap(other.Repositories))
		}
		return
	}
	ref := r.mayWant(other, claimed)
	if ref.IsZero() || r.deletes(api.ApplicationKind.Kind, &other.Object.ObjectMeta) {
		if compared {
			r.checkChildren(other.ID, other.Comparison.Children, false)
		}
		return
	}
	uncertainty := Uncertainty{Ref: ref, Who: "app " + other.ID, Why: "it has not been compared with its latest revision yet", Brief: true}
	if other.ID == r.ID {
		uncertainty.Who, uncertainty.Why = "this app's latest revision", "it has not been compared yet"
	}
	if compared && other.Comparison.Err != nil {
		uncertainty.Why, uncertainty.Brief = r.whyUnknown(other), false
	}
	if r.note(uncertainty); r.ask && compared && !other.behind() {
		r.Fleet.RefreshApp(other.ID, r.since(other.Remote))
	}
}

func (r *round) isKnown(other App) bool {
	sameCommit := slices.ContainsFunc(other.Comparison.Revisions, func(id string) bool { return slices.Contains(r.Commits, id) })
	return !other.behind() && other.Comparison.Err == nil && (other.ReadSince(r.since(other.Remote)) || sameCommit || (!r.aliased && r.atHead(other)))
}

// whyUnknown keeps the details from those who may have no permission to see an app of another project.
func (r *round) whyUnknown(other App) string {
	why := "it cannot be compared"
	if model.IsInvalidSpec(other.Comparison.Err) {
		why = "its spec is not valid"
	}
	if other.Object.Spec.ProjectName() == r.App.Spec.ProjectName() {
		why += ": " + model.Shorten(other.Comparison.Err.Error(), model.LineLength)
	}
	return why
}

// deletes reports whether an Application or an ApplicationSet is itself among what is to go.
func (r *round) deletes(kind string, meta *metav1.ObjectMeta) bool {
	return slices.Contains(r.refs, model.Ref{Group: api.GroupVersion.Group, Kind: kind, Namespace: meta.Namespace, Name: meta.Name}) &&
		r.Fleet.IsControlCluster(r.Server)
}

// namespaceOf is the Namespace that an object is, or is in.
func namespaceOf(ref model.Ref) string {
	if plan.IsNamespace(ref) {
		return ref.Name
	}
	return ref.Namespace
}

// claimed holds, for each app that last claimed one of the objects or its Namespace, that object.
func (r *round) claimed() map[string]model.Ref {
	claimed, seen := map[string]model.Ref{}, map[model.Ref]bool{}
	for _, ref := range r.refs {
		for _, key := range []model.Ref{ref, namespaceRef(namespaceOf(ref))} {
			if !seen[key] {
				for _, app := range r.Fleet.Claiming(key) {
					claimed[app.ID] = ref
				}
			}
			seen[key] = true
		}
	}
	return claimed
}

// mayWant returns an object that an app which is not known may declare, or the zero Ref.
func (r *round) mayWant(other App, claimed model.Ref) model.Ref {
	shares, status, last := r.Repositories.Overlap(other.Repositories), &other.Object.Status, cmp.Or(other.Comparison, &Comparison{})
	if shares && (status.Summary.IsAppOfApps || len(last.Children) > 0) {
		return r.refs[0] // Its children may deploy anywhere.
	}
	// What a status that was cut leaves out is of a kind that it lists.
	cut := !last.Rendered && slices.ContainsFunc(status.Conditions, func(c api.Condition) bool { return c.Type == api.StatusCutWarning })
	return r.firstFor(other.Object, func(ref model.Ref) bool {
		return shares || ref == claimed || (cut && slices.ContainsFunc(status.Resources, func(listed api.ResourceStatus) bool { return ref.Is(listed.Group, listed.Kind) }))
	})
}

// firstFor returns the first object that is near an app or in its destination namespace, and that the app could deploy.
func (r *round) firstFor(app *api.Application, near func(model.Ref) bool) model.Ref {
	for _, ref := range r.refs {
		if namespace := namespaceOf(ref); !near(ref) && (namespace == "" || namespace != app.Spec.Destination.Namespace) {
			continue
		}
		if !r.Fleet.mayDeployTo(&app.Spec, r.Server) {
			break
		}
		if r.Fleet.mayDeploy(app, ref) {
			return ref
		}
	}
	return model.Ref{}
}

// checkChildren looks for an app or a set that a parent declares and has not written yet.
// With fresh, it also waits for those that have been written to be published.
func (r *round) checkChildren(parent string, children []Child, fresh bool) {
	for _, c := range children {
		ref, who := model.Ref{}, "app "+c.ID
		if c.IsSet {
			who = "an app of ApplicationSet " + c.ID
		}
		switch {
		case c.App == nil && c.Set == nil:
			if fresh && !r.Fleet.exists(c) {
				r.note(Uncertainty{Ref: r.refs[0], Who: who, Why: "it has not been compared yet", Brief: true})
			}
		case r.Fleet.exists(c):
		case c.App != nil:
			shares := r.Repositories.Overlap(ownership.RepositoriesOf(c.App.Spec.AllSources()))
			ref = r.firstFor(c.App, func(model.Ref) bool { return shares })
		case r.concerns(c.Set, c.Reach):
			ref = r.refs[0]
		}
		if !ref.IsZero() {
			r.note(Uncertainty{Ref: ref, Who: who, Why: "app " + parent + " has yet to create or update it"})
		}
	}
}

func (r *round) checkSet(set Set) {
	if set.Object.DeletionTimestamp != nil || !r.concerns(set.Object, set.Reach) || r.deletes(api.ApplicationSetKind.Kind, &set.Object.ObjectMeta) {
		return
	}
	who, reconciled := "an app of ApplicationSet "+set.ID, set.Generation == set.Object.Generation
	if reconciled && set.Failing && set.Pending != "" {
		why := "it has an error"
		if set.Object.Spec.Template.Spec.ProjectName() == r.App.Spec.ProjectName() {
			why = model.Shorten(set.Pending, model.LineLength)
		}
		r.note(Uncertainty{Ref: r.refs[0], Who: who, Why: "the ApplicationSet cannot make its apps: " + why})
	}
	if !r.ask {
		return
	}
	r.Fleet.RefreshSet(set.ID, r.since(set.Remote))
	if !reconciled || set.Pending != "" || set.ReadAt.Before(r.since(set.Remote)) || set.Began.Before(set.SourcesChangedAt) {
		r.note(Uncertainty{Ref: r.refs[0], Who: who, Why: "the ApplicationSet has yet to make its apps from the latest revision", Brief: true})
	}
}

// concerns reports whether a set may make an app that wants one of the objects.
func (r *round) concerns(set *api.ApplicationSet, reach Reach) bool {
	if r.App.OwningSet() == set.Name && r.App.Namespace == set.Namespace {
		return true
	}
	shares := slices.ContainsFunc(slices.Concat(reach.Repositories, reach.Generated), func(url string) bool {
		return r.Repositories.Has(ownership.RepositoryOf(url))
	})
	return slices.ContainsFunc(reach.Destinations, func(to api.Destination) bool {
		near := shares || slices.ContainsFunc(r.refs, func(ref model.Ref) bool { return to.Namespace != "" && to.Namespace == namespaceOf(ref) })
		return near && r.Fleet.mayDeployTo(&api.ApplicationSpec{Project: set.Spec.Template.Spec.Project, Destination: to}, r.Server)
	})
}
