package syncer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/appstatus"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// loadWithDoubt is load, with the means to ask whether the other apps are known not to want what the result lacks.
func (a *app) loadWithDoubt(ctx context.Context, target operation.Target) (*operation.Loaded, error) {
	held, since := a.held.Load(), time.Now()
	loaded, err := a.load(ctx, target)
	if err != nil {
		return nil, err
	}
	base := inquiry{engine: a.engine, app: a, server: loaded.Input.View.Server(), repositories: held.repositories, since: since}
	if held.DeletionTimestamp == nil {
		// A chart's version is no commit: two charts may have the same.
		base.commits = slices.DeleteFunc(model.RevisionIDs(loaded.Revisions), func(id string) bool { return len(id) < commitLength })
		base.children = a.engine.childrenIn(base.server, loaded.Compare.Items)
		revisions := model.RevisionIDs(loaded.Revisions)
		if found := a.assessment.Load(); target.Automated || found != nil && found.err == nil && found.isOf(revisions) {
			base.head = revisions
		}
	}
	loaded.Owners = &base
	return loaded, nil
}

const commitLength = 40

// inquiry asks whether it is known what every app declares that may want one of refs, which app is about to delete.
// An app may want an object if it shares a repository with app, as one commit can move it, or if it uses its namespace.
// It is known once it has rendered one of the commits, or has read its repositories after since, and has caught up
// with every commit that it has heard of. Answers from two different commits could both miss an object that moves twice.
type inquiry struct {
	engine       *Engine
	app          *app
	server       string
	repositories ownership.Repositories
	since        time.Time
	commits      []string
	// head holds the revisions of a sync that follows git. The app's own later commits then have a say too.
	head []string
	// aliased marks a repository that is read under several URLs or credentials.
	aliased bool
	// children are those that the app's own operation is about to write.
	children []child

	refs []model.Ref
	// ask has the apps and sets that are not known read their repositories.
	ask bool

	brief, lasting *operation.Doubt
}

// Doubt works on a copy, so that each call starts afresh.
func (q *inquiry) Doubt(refs []model.Ref, ask bool) *operation.Doubt {
	q.followAliases()
	asked := *q
	asked.refs, asked.ask = refs, ask
	return asked.run()
}

// followAliases covers apps that hear of commits apart, as through a mirror. One may have let go of an object at a
// commit that another has not heard of, so only a read after the last change that any of them saw counts.
func (q *inquiry) followAliases() {
	changes := q.engine.sources.LastChanges(func(url string) bool { return q.repositories.Has(ownership.RepositoryOf(url)) })
	if q.aliased = q.aliased || len(changes) > 1; q.aliased {
		q.commits, q.since = nil, slices.MaxFunc(append(changes, q.since), time.Time.Compare)
	}
}

func (q *inquiry) DeclaredAgain(refs []model.Ref) []model.Ref {
	found := q.app.assessment.Load()
	if len(q.head) == 0 || found == nil || found.isOf(q.head) || q.app.isBehind(found) {
		return nil
	}
	declared := map[model.Ref]bool{}
	for _, r := range found.resources {
		declared[refOfStatus(r)] = !r.RequiresPruning && !r.Hook
	}
	return slices.DeleteFunc(slices.Clone(refs), func(ref model.Ref) bool { return !declared[ref] })
}

func (q *inquiry) run() *operation.Doubt {
	if q.engine.apps.Listed() != nil || !q.engine.sets.Tried() {
		return &operation.Doubt{Ref: q.refs[0], Who: "another app", Why: "the apps have not been listed yet", Brief: true}
	}
	q.checkChildren(q.app, q.children, true)
	// A parent makes a set, and a set makes an app. Each is looked at after its maker, so that none that is new is missed.
	q.checkApps()
	for _, s := range q.engine.sets.All() {
		q.checkSet(s)
	}
	q.checkApps()
	if q.ask {
		return cmp.Or(q.lasting, q.brief)
	}
	return q.lasting
}

func (q *inquiry) note(doubt operation.Doubt) {
	if doubt.Brief {
		q.brief = cmp.Or(q.brief, &doubt)
	} else {
		q.lasting = cmp.Or(q.lasting, &doubt)
	}
}

func (q *inquiry) checkApps() {
	claimed := q.claimed()
	for _, other := range q.engine.apps.All() {
		held, found := other.held.Load(), other.assessment.Load()
		itself := other.id == q.app.id
		if itself && len(q.head) == 0 || held.DeletionTimestamp != nil {
			continue
		}
		compared := found != nil && found.specVersion == held.specVersion
		behind := compared && other.isBehind(found)
		if compared && !behind && found.err == nil && (q.hasRead(found) || itself && !q.aliased && found.isOf(q.head)) {
			if !itself || !found.isOf(q.head) {
				q.checkChildren(other, found.children, len(found.children) > 0 && q.repositories.Overlap(held.repositories))
			}
			continue
		}
		ref := q.mayWant(held, found, claimed[other])
		if ref.IsZero() || q.deletes(held.Application) {
			if compared {
				q.checkChildren(other, found.children, false)
			}
			continue
		}
		doubt := operation.Doubt{Ref: ref, Who: "app " + other.id, Why: "it has not been compared with its latest revision yet", Brief: true}
		if itself {
			doubt.Who, doubt.Why = "this app's latest revision", "it has not been compared yet"
		}
		if compared && found.err != nil {
			doubt.Why, doubt.Brief = q.whyUnknown(held.Application, found.err), false
		}
		q.note(doubt)
		if q.ask && compared && !behind {
			other.readAfter(q.since)
		}
	}
}

func (q *inquiry) hasRead(found *assessment) bool {
	return !found.readAt.Before(q.since) || slices.ContainsFunc(found.revisions, func(r model.Revision) bool { return slices.Contains(q.commits, r.ID) })
}

// whyUnknown keeps the details from those who may have no right to see an app of another project.
func (q *inquiry) whyUnknown(other *api.Application, err error) string {
	why := "it cannot be compared"
	if errors.As(err, new(invalidSpec)) {
		why = "its spec is not valid"
	}
	if other.Spec.ProjectName() == q.app.object().Spec.ProjectName() {
		why += ": " + appstatus.Line(err.Error())
	}
	return why
}

// deletes reports whether the app is itself among what is to go.
func (q *inquiry) deletes(other *api.Application) bool {
	return slices.ContainsFunc(q.refs, func(ref model.Ref) bool {
		return plan.IsApplication(ref) && ref.Name == other.Name && ref.Namespace == other.Namespace
	}) && q.engine.isControlCluster(q.server)
}

// namespaceOf is the Namespace that an object is, or is in.
func namespaceOf(ref model.Ref) string {
	if plan.IsNamespace(ref) {
		return ref.Name
	}
	return ref.Namespace
}

// claimed holds, for each app that last claimed one of the objects or its Namespace, that object.
func (q *inquiry) claimed() map[*app]model.Ref {
	claimed, seen := map[*app]model.Ref{}, map[model.Ref]bool{}
	for _, ref := range q.refs {
		for _, key := range []model.Ref{ref, namespaceRef(namespaceOf(ref))} {
			if !seen[key] {
				for _, holder := range q.engine.claims.Holders(key) {
					claimed[holder] = ref
				}
			}
			seen[key] = true
		}
	}
	return claimed
}

// mayWant returns an object that an app which is not known may declare, or the zero Ref. found may be nil.
func (q *inquiry) mayWant(held *heldObject, found *assessment, claimed model.Ref) model.Ref {
	shares := q.repositories.Overlap(held.repositories)
	if shares && (held.Status.Summary.IsAppOfApps || (found != nil && len(found.children) > 0)) {
		return q.refs[0] // Its children may deploy anywhere.
	}
	// What a status that was cut leaves out is of a kind that it lists.
	cut := (found == nil || found.rendered == nil) &&
		slices.ContainsFunc(held.Status.Conditions, func(c api.Condition) bool { return c.Type == api.StatusCutWarning })
	return q.firstFor(held.Application, func(ref model.Ref) bool {
		return shares || ref == claimed || (cut && slices.ContainsFunc(held.Status.Resources, func(r api.ResourceStatus) bool { return ref.Is(r.Group, r.Kind) }))
	})
}

// firstFor returns the first object that is near an app or in its destination namespace, and that the app could deploy.
func (q *inquiry) firstFor(obj *api.Application, near func(model.Ref) bool) model.Ref {
	for _, ref := range q.refs {
		if namespace := namespaceOf(ref); !near(ref) && (namespace == "" || namespace != obj.Spec.Destination.Namespace) {
			continue
		}
		if server, known := q.engine.serverOf(&obj.Spec); known && !q.engine.sameClusters.Same(server, q.server) {
			break
		}
		// An app needs no permission for Namespaces in order to use one.
		if _, rules, err := q.engine.rules(obj); err != nil || plan.IsNamespace(ref) || rules.Object(ref) == nil {
			return ref
		}
	}
	return model.Ref{}
}

// checkChildren looks for an app or a set that a parent declares and has not written yet.
// With fresh, it also waits for the engine to hear of those that have been written.
func (q *inquiry) checkChildren(parent *app, children []child, fresh bool) {
	for _, c := range children {
		ref := model.Ref{}
		switch {
		case c.app == nil && c.set == nil:
			if fresh && !q.engine.hasChild(c) {
				q.note(operation.Doubt{Ref: q.refs[0], Who: c.who(), Why: "it has not been compared yet", Brief: true})
			}
		case q.engine.hasChild(c):
		case c.app != nil:
			shares := q.repositories.Overlap(ownership.RepositoriesOf(c.app.Spec.AllSources()))
			ref = q.firstFor(c.app, func(model.Ref) bool { return shares })
		case q.concerns(c.set, generators.ReachOf(c.set)):
			ref = q.refs[0]
		}
		if !ref.IsZero() {
			q.note(operation.Doubt{Ref: ref, Who: c.who(), Why: "app " + parent.id + " has yet to create or update it"})
		}
	}
}

func (q *inquiry) checkSet(s *set) {
	obj := s.Set()
	if !q.concerns(obj, s.Reach()) || slices.Contains(q.refs, model.Ref{Group: api.GroupVersion.Group, Kind: api.ApplicationSetKind.Kind, Namespace: obj.Namespace, Name: obj.Name}) {
		return
	}
	who := "an app of ApplicationSet " + s.State().ID
	if settled, why := s.Settled(time.Time{}); !settled && s.failing() {
		if obj.Spec.Template.Spec.ProjectName() != q.app.object().Spec.ProjectName() {
			why = "it has an error"
		}
		q.note(operation.Doubt{Ref: q.refs[0], Who: who, Why: "the set cannot make its apps: " + appstatus.Line(why)})
	}
	if !q.ask {
		return
	}
	if settled, _ := s.Settled(q.since); !settled {
		q.note(operation.Doubt{Ref: q.refs[0], Who: who, Why: "the set has yet to make its apps from the latest revision", Brief: true})
	}
}

func (s *set) failing() bool {
	return s.State().Object.Status.Condition(api.ErrorOccurred).Status == "True"
}

// concerns reports whether a set may make an app that wants one of the objects.
func (q *inquiry) concerns(set *api.ApplicationSet, reach generators.Reach) bool {
	if obj := q.app.object(); setOf(obj) == set.Name && obj.Namespace == set.Namespace {
		return true
	}
	shares := slices.ContainsFunc(slices.Concat(reach.Repositories, generators.Repositories(set.Spec.Generators)), func(url string) bool {
		return q.repositories.Has(ownership.RepositoryOf(url))
	})
	return slices.ContainsFunc(reach.Destinations, func(to api.Destination) bool {
		if !shares && !slices.ContainsFunc(q.refs, func(ref model.Ref) bool { return to.Namespace != "" && to.Namespace == namespaceOf(ref) }) {
			return false
		}
		server, known := q.engine.serverOf(&api.ApplicationSpec{Project: set.Spec.Template.Spec.Project, Destination: to})
		return !known || q.engine.sameClusters.Same(server, q.server)
	})
}

func (found *assessment) isOf(revisions []string) bool {
	return slices.Equal(model.RevisionIDs(found.revisions), revisions)
}

// isBehind reports whether a repository has moved since the comparison began. Another one is then due.
func (a *app) isBehind(found *assessment) bool {
	moved := a.sourceMovedAt.Load()
	return moved != nil && !found.began.After(*moved)
}

func (a *app) sourceMoved() {
	a.sourceMovedAt.Store(new(time.Now()))
	a.request(dueSource)
}
