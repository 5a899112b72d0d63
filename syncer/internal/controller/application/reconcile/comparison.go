package reconcile

import (
	"reflect"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/argocd"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// Comparison is what the app's comparisons have found so far. It is never changed.
type Comparison struct {
	Findings
	// Spec, SpecVersion and Unmanaged are what the last was made for.
	Spec        *api.ApplicationSpec
	SpecVersion int
	Unmanaged   bool
	Began       time.Time
	// RefreshedAt is when the last that asked the repositories began.
	RefreshedAt time.Time
	// ReadAt is a time after which the repositories were read, for what is in Manifests.
	ReadAt time.Time
	// Err is why the last gave no verdict, as has been so since FailingSince. The Findings are as fresh as they could be made.
	Err          error
	FailingSince time.Time
	// StaleSince is set while a verdict outlives a repository or a cluster that cannot be reached.
	StaleSince time.Time
	// JudgedAt and JudgedSpec are the time and the spec of the last that gave a verdict.
	JudgedAt   time.Time
	JudgedSpec *api.ApplicationSpec
	// clusterRead means that Diff is of the last, even if the sources have failed.
	clusterRead bool
	// holdsBefore are those that the Application had when it began, and holdsAfter what it made of them.
	holdsBefore, holdsAfter Holds
}

// Findings are the latest of what could be found.
type Findings struct {
	Server, ClusterName string
	// Manifests is nil until the app has rendered, and Diff until its cluster has been read.
	Manifests *Manifests
	Diff      *Diff
}

// Manifests is what decisions need to know of a render.
type Manifests struct {
	Revisions []model.Revision
	Types     []api.SourceType
	// Digest does not change with a chart's random values.
	Digest string
	// Helm3 has a sentence for each way in which Helm 3 would have rendered the charts differently.
	Helm3 []string
}

// Diff is what decisions need to know of the live objects.
type Diff struct {
	Status     api.SyncCode
	Health     model.Health
	Resources  []api.ResourceStatus
	Summary    api.Summary
	Conditions []api.Condition
	// Partial is why something could not be read.
	Partial error
	// Recheck, unless it is zero, is when a verdict that rests on a refusal is due to be tried again.
	Recheck time.Time
	// AnyLive means that one of the app's objects exists.
	AnyLive bool
	Orphans int
	// Rejections counts the manifests that a dry run has refused.
	Rejections int
	// DeleteHooks are the phases, of PreDelete and PostDelete, for which the app has hooks.
	DeleteHooks []api.Phase
	// Worst is the least healthy object, and Deleting the first that is being deleted. Either may be zero.
	Worst, Deleting Subject
	// Unverified means that the project does not accept the signatures of the revisions, which then may not be synced.
	Unverified bool
	// ArgoControllers are those of the manifests that are not Synced.
	ArgoControllers []argocd.Controller
	Children        []peers.Child
}

// Revisions returns the ID of what each source last rendered from.
func (c *Comparison) Revisions() []string {
	if c == nil || c.Manifests == nil {
		return nil
	}
	return model.RevisionIDs(c.Manifests.Revisions)
}

// Current returns the last comparison if it may be acted on, and otherwise nil. It must be a whole one of this spec,
// begun no earlier than since, with repositories that were read since this process became the writer.
func (s *State) Current(app *api.Application, since time.Time) *Comparison {
	c := s.Comparison
	if c == nil || c.Err != nil || c.Manifests == nil || c.Began.Before(since) || c.ReadAt.Before(s.Writer.Since) || !reflect.DeepEqual(c.Spec, &app.Spec) {
		return nil
	}
	return c
}

// VerdictIsNew reports whether the app has been compared, with success or not, since its last operation ended and this process became its writer.
func (s *State) VerdictIsNew() bool {
	c := s.Comparison
	return c != nil && !c.Began.Before(s.Operation.endedAt) && !c.Began.Before(s.Writer.Since) && (c.Err != nil || !c.ReadAt.Before(s.Writer.Since))
}

// Settled reports whether no operation runs or is asked for, and the app has been compared since the last one ended.
func (s *State) Settled(app *api.Application) bool {
	return !s.Operation.Busy() && !operation.InProgress(app) && s.Current(app, s.Operation.endedAt) != nil
}
