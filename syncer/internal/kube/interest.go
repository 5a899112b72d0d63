package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/changes"
	"headway/syncer/model"
)

// lapseAfter is how long a view keeps a ref that later calls of Watch leave out. A preview
// and a running operation name other objects than the app's comparison does.
const lapseAfter = 5 * time.Minute

var (
	podKind         = schema.GroupKind{Kind: "Pod"}
	replicaSetKind  = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	deploymentKind  = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	statefulSetKind = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	jobKind         = schema.GroupKind{Group: "batch", Kind: "Job"}

	workloadKinds = []schema.GroupKind{deploymentKind, statefulSetKind, replicaSetKind, jobKind, podKind}
	kindsBelow    = map[schema.GroupKind][]schema.GroupKind{
		deploymentKind:                                 {replicaSetKind, podKind},
		replicaSetKind:                                 {podKind},
		statefulSetKind:                                {podKind, {Kind: "PersistentVolumeClaim"}},
		jobKind:                                        {podKind},
		{Group: "apps", Kind: "DaemonSet"}:             {podKind},
		{Kind: "ReplicationController"}:                {podKind},
		{Group: "batch", Kind: "CronJob"}:              {jobKind, podKind},
		{Group: "argoproj.io", Kind: "Application"}:    nil,
		{Group: "argoproj.io", Kind: "AppProject"}:     nil,
		{Group: "argoproj.io", Kind: "ApplicationSet"}: {{Group: "argoproj.io", Kind: "Application"}},
	}
)

// BuiltIn reports whether a group is one of Kubernetes' own, going by its name.
func BuiltIn(group string) bool {
	return !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
}

// below returns the kinds that an app's tree may show under this one. An operator may run any workload.
func below(kind schema.GroupKind) []schema.GroupKind {
	if kinds, ok := kindsBelow[kind]; ok || BuiltIn(kind.Group) {
		return kinds
	}
	return workloadKinds
}

// Watch adds objects to those that the app cares for, and waits a bounded time for the first list
// of their kinds. A ref with no name stands for its kind, and for the coming and going of those objects in its namespace
// that belong to no app. Only a cluster that is down is an error: Trouble says whether a kind could be read.
func (v *View) Watch(ctx context.Context, refs []model.Ref) error {
	watches := v.want(refs)
	if err := v.cluster.connected(ctx); err != nil {
		return err
	}
	for _, w := range watches {
		if err := w.awaitList(ctx); err != nil {
			return err
		}
	}
	v.fillNamespaces(ctx, refs)
	return v.fillStubs(ctx, refs)
}

func (v *View) want(refs []model.Ref) []*kindWatch {
	c, now := v.cluster, time.Now()
	settings := c.config.Settings()
	c.mu.Lock()
	defer c.mu.Unlock()
	if v.closed {
		return nil
	}
	var watches []*kindWatch
	done := map[scope]bool{}
	for _, ref := range refs {
		if _, known := v.refs[ref]; !known {
			c.index.want(ref, v)
		}
		v.refs[ref] = now
		s := c.scopeOf(ref)
		if done[s] {
			continue
		}
		if done[s] = true; c.reaches(ref) != nil || settings.Excluded(c.config.Server, s.kind) {
			continue
		}
		watches = append(watches, v.join(s, now))
		for _, kind := range below(s.kind) {
			if (s.namespace != "" || len(c.config.Namespaces) == 0) && !settings.Excluded(c.config.Server, kind) {
				v.join(scope{kind, s.namespace}, now)
			}
		}
	}
	v.release(now.Add(-lapseAfter))
	return watches
}

func (v *View) join(s scope, now time.Time) *kindWatch {
	c := v.cluster
	w := c.watches[s]
	if w == nil {
		w = newKindWatch(c, s)
		c.watches[s] = w
		changes.Wake(c.startNow)
	}
	w.views[v], v.scopes[s] = struct{}{}, now
	return w
}

// release gives up all that was last named before a time.
func (v *View) release(before time.Time) {
	c := v.cluster
	for ref, named := range v.refs {
		if named.Before(before) {
			delete(v.refs, ref)
			c.index.unwant(ref, v)
		}
	}
	for s, named := range v.scopes {
		if w := c.watches[s]; named.Before(before) {
			delete(v.scopes, s)
			if delete(w.views, v); len(w.views) == 0 {
				w.close()
			}
		}
	}
}

var errNotListed = errors.New("the list has not arrived yet")

// readable returns why the cache cannot stand for the cluster.
func (w *kindWatch) readable() error {
	found, err := w.cluster.find(w.scope.kind.WithVersion(""))
	switch {
	case errors.Is(err, errNotServed):
		return nil
	case err != nil:
		return err
	case w.unreadable != nil:
		return w.unreadable
	case w.listed != found:
		return errNotListed
	}
	return nil
}

// awaitList counts its time from when the list became due, so a kind that hangs is waited for once, not once a call.
func (w *kindWatch) awaitList(ctx context.Context) error {
	c := w.cluster
	for ctx.Err() == nil {
		changed := w.changed.wait()
		c.mu.RLock()
		pending, left := errors.Is(w.readable(), errNotListed) && c.watches[w.scope] == w, c.timing.firstList-time.Since(w.since)
		c.mu.RUnlock()
		if err := c.usable(); err != nil || !pending || left <= 0 {
			return err
		}
		pause(ctx, min(left, time.Second), changed)
	}
	return ctx.Err()
}

// Trouble says what is wrong with the cache for an object that Watch has named. While unreadable
// is set, Lookup proves nothing. While only lagging is, the cache is a few seconds behind.
func (v *View) Trouble(ref model.Ref) (unreadable, lagging error) {
	c := v.cluster
	if err := c.reaches(ref); err != nil {
		return err, nil
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	s := c.scopeOf(ref)
	w := c.watches[s]
	if w == nil {
		return c.scopeFault(s, "list", errNotListed), nil
	}
	return c.scopeFault(s, "list", w.readable()), c.scopeFault(s, "watch", w.lagging)
}

func (c *Cluster) scopeFault(s scope, verb string, err error) error {
	if _, shared := errors.AsType[*model.Fault](err); err == nil || shared {
		return err
	}
	subject := s.kind.Kind + " objects"
	if s.namespace != "" {
		subject += " in namespace " + s.namespace
	}
	return &model.Fault{Kind: model.FaultWatch, Subject: subject + " of " + c.name(), Err: fmt.Errorf("cannot %s them: %w", verb, err)}
}
