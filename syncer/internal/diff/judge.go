package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"headway/syncer/api"
	"headway/syncer/backoff"
	"headway/syncer/internal/kube"
	"headway/syncer/model"
)

const (
	// parallel is how many objects of one app are examined at a time.
	parallel = 16
	// maxDrift is how many differing fields a verdict remembers.
	maxDrift = 5

	// checkHolds is how long the dry run of a change may stand in for preflight. Policies and quotas change unseen.
	checkHolds = 30 * time.Second

	firstRecheck = 2 * time.Second
	lastRecheck  = 2 * time.Minute
)

// judgeAll gives each declared object its verdict, from the cache where it can.
func (c *comparison) judgeAll(ctx context.Context) error {
	verdicts := make([]verdict, len(c.result.Items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i := range c.result.Items {
		item := &c.result.Items[i]
		if !c.locate(item) {
			continue
		}
		ignored := c.rules.of(item.Ref)
		known, ok := c.Cache.verdict(c.key(*item, item.Live, ignored))
		if ok && !c.Fresh && (known.retry.IsZero() || time.Now().Before(known.retry)) {
			verdicts[i] = known
			continue
		}
		group.Go(func() error {
			return c.Guard("comparing "+item.Ref.String(), func() (err error) {
				verdicts[i], err = c.judge(ctx, item, ignored, known.tries)
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i := range c.result.Items {
		c.record(&c.result.Items[i], verdicts[i])
	}
	return nil
}

// locate finds an item's live object, and reports whether there is one to compare with.
func (c *comparison) locate(item *Item) bool {
	if item.Forbidden == nil {
		item.Unreadable = c.readable(item.Ref)
		item.Live = c.View.Lookup(item.Ref)
	}
	switch {
	case item.Hook:
	case item.Forbidden != nil, item.Unreadable != nil:
		item.Status = api.SyncUnknown
	case item.Live == nil && !c.Fresh:
		item.Status = api.OutOfSync
	default:
		return true
	}
	return false
}

// judge examines an object. An error that concerns it alone becomes its verdict.
func (c *comparison) judge(ctx context.Context, item *Item, ignored ignoring, tries int) (verdict, error) {
	e, err := examine(ctx, c.Input, ignored, *item)
	v := verdict{Status: api.SyncUnknown, failed: err}
	switch {
	case ctx.Err() != nil:
		return v, ctx.Err()
	case err != nil:
		if down := c.View.Connected(ctx); down != nil {
			return v, down
		}
	case e.live == nil:
		item.Live = nil
		return verdict{Status: api.OutOfSync}, nil
	default:
		v = verdict{Status: e.status(), Checked: e.checked, Unknown: e.unknown, rejected: e.rejected, noDryRun: e.noDryRun, at: time.Now()}
		e.changes = e.changes[:min(len(e.changes), maxDrift)]
		if len(e.changes) > 0 {
			v.Drift = e.blame()
		}
		// At another version than the watch's, the object has another hash, under which no one would look.
		if seen := c.View.Describe(e.live); item.Live == nil || item.Live.Version == seen.Version || item.Live.ResourceVersion != seen.ResourceVersion {
			item.Live = seen
		}
	}
	if v.failed != nil || v.rejected != nil || (v.noDryRun != nil && !c.ReadOnly) {
		v.tries, v.retry = tries+1, time.Now().Add(backoff.Policy{First: firstRecheck, Limit: lastRecheck}.After(tries+1))
	}
	c.Cache.keep(c.key(*item, item.Live, ignored), v)
	return v, nil
}

// key stands for all that a verdict depends on.
func (in Input) key(item Item, live *kube.Entry, ignored ignoring) digest {
	if live == nil {
		return digest{}
	}
	policy := in.App.Spec.Policy().SyncOptions
	terms := fmt.Appendf(nil, "%v %v %v %q %q %q %v", in.ReadOnly, policy.Has("RespectIgnoreDifferences=true"),
		in.options(item).Policy, in.Access.Impersonate, ignored.rules, ignored.types, ignored.unreadable)
	if in.comparesStatus(item.Desired) {
		terms = append(terms, live.ResourceVersion...)
	}
	return digestOf(in.Cache.secret, []byte(live.UID), live.Hash[:], item.sum[:], terms)
}

// record puts a verdict, and what else is wrong with an item, in the result.
func (c *comparison) record(item *Item, v verdict) {
	if v.Status != "" {
		item.Status, item.drift = v.Status, v.Drift
		item.Checked = v.Checked && (v.Status == api.Synced || time.Since(v.at) < checkHolds)
	}
	if !v.retry.IsZero() && (c.result.Recheck.IsZero() || v.retry.Before(c.result.Recheck)) {
		c.result.Recheck = v.retry
	}
	if len(v.Unknown) > 0 {
		c.report.add(api.ManifestWarning, fmt.Sprintf("%s: its schema has no field %s, so that is left out. Check the spelling and indentation",
			item.Ref, strings.Join(v.Unknown, ", ")))
	}
	switch {
	case item.Forbidden != nil && !item.Hook:
		c.report.add(api.InvalidSpecError, model.Headlined(item.Forbidden))
	case v.failed != nil:
		item.Unreadable = v.failed
		c.unreadable(v.failed)
	case v.rejected != nil && v.Status == api.OutOfSync:
		item.Rejected = v.rejected
	case v.rejected != nil, v.noDryRun != nil && !c.ReadOnly:
		c.report.add(api.ComparisonWarning, localNote(item.Ref, cmp.Or(v.rejected, v.noDryRun)))
	}
	if live := item.Live; live != nil && live.App != "" && live.App != c.ID {
		item.SharedWith = live.App
		c.report.add(api.SharedResourceWarning, fmt.Sprintf("%s/%s is part of applications %s and %s%s", item.Ref.Kind, item.Ref.Name, c.ID, live.App, inNamespace(item.Ref)))
	}
	if live := item.Live; live != nil && live.Health.Err != nil {
		c.report.add(api.ComparisonError, fmt.Sprintf("the health of %s is unknown: %v", item.Ref, live.Health.Err))
	}
}

func localNote(ref model.Ref, why error) string {
	reason := why.Error()
	if rejection, ok := errors.AsType[*kube.Rejection](why); ok {
		reason = rejection.Message
	}
	return fmt.Sprintf("%s was compared without a dry run, so a default may show as a difference: %s", ref, reason)
}

// Applied records a real write of item. The next comparison then needs no dry run.
func Applied(in Input, item Item, written *kube.Result) {
	if item.Hook || item.Desired == nil || written.Live == nil {
		return
	}
	in.ReadOnly = false
	if ignored := rulesOf(in).of(item.Ref); ignored.unreadable == nil {
		in.Cache.keep(in.key(item, written.Live, ignored), verdict{Status: api.Synced, Checked: true, Unknown: written.Unknown})
	}
	in.Cache.noteHeal(in.ID, item)
}

func inNamespace(ref model.Ref) string {
	if ref.Namespace == "" {
		return ""
	}
	return ", in namespace " + ref.Namespace
}
