package operation

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/model"
)

// backoff returns the pause before retry n, which counts from 1.
func backoff(retry api.Retry, n int64) (time.Duration, error) {
	b := cmp.Or(retry.Backoff, &api.Backoff{})
	pause, err := parseDuration("retry.backoff.duration", cmp.Or(b.Duration, "5s"))
	if err != nil {
		return 0, err
	}
	limit, err := parseDuration("retry.backoff.maxDuration", cmp.Or(b.MaxDuration, "3m"))
	if err != nil {
		return 0, err
	}
	factor := float64(*cmp.Or(b.Factor, new(int64(2))))
	grown := float64(pause) * math.Pow(max(factor, 1), float64(min(n, 64)))
	// Endless retries with no pause would hammer the cluster.
	return max(time.Duration(min(grown, float64(cmp.Or(limit, 24*time.Hour)))), firstPoll), nil
}

// parseDuration reads a bare number as seconds.
func parseDuration(field, text string) (time.Duration, error) {
	withUnit := text
	if _, err := strconv.Atoi(text); err == nil {
		withUnit += "s"
	}
	d, err := time.ParseDuration(withUnit)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%s is %q, which is not a duration such as 90s or 2h", field, text)
	}
	return d, nil
}

// parseTimeout returns nil for an annotation that is not set.
func parseTimeout(text string) (*time.Duration, error) {
	if text == "" {
		return nil, nil
	}
	d, err := parseDuration("the annotation "+api.AnnotationTimeout, text)
	return &d, err
}

func timeoutOf(app *api.Application, fallback time.Duration) (time.Duration, error) {
	own, err := parseTimeout(app.Annotations[api.AnnotationTimeout])
	return *cmp.Or(own, &fallback), err
}

func propagationOf(options api.SyncOptions) (metav1.DeletionPropagation, error) {
	switch policy := options.Value("PrunePropagationPolicy"); policy {
	case "":
		return "", nil
	case "foreground":
		return metav1.DeletePropagationForeground, nil
	case "background":
		return metav1.DeletePropagationBackground, nil
	case "orphan":
		return metav1.DeletePropagationOrphan, nil
	default:
		return "", fmt.Errorf("the sync option PrunePropagationPolicy is %q; use foreground, background or orphan", policy)
	}
}

// scheduleRetry closes the attempt. From this checkpoint on, a resume starts the next one.
func (r *run) scheduleRetry(ctx context.Context, end *ending, retry api.Retry) error {
	app := r.env.App()
	return r.checkpoint(ctx, func(p *progress) {
		r.endAttempt(end.message)
		r.state.RetryCount++
		r.state.FinishedAt = new(metav1.Now())
		pause, _ := backoff(retry, r.state.RetryCount)
		p.RetryAt = time.Now().Add(pause)
		next := cursor{Failure: end.message}
		if r.op.Kind.Deletes() {
			// What a deletion has done stays done.
			next.Done = p.Attempt.Done
		}
		p.Attempt = next
		if retry.Refresh {
			sync := *r.state.Operation.Sync.DeepCopy()
			if r.state.Operation.InitiatedBy.Automated {
				sync.Source, sync.Sources = nil, nil
			}
			sync.Revision, sync.Revisions = "", nil
			result := requested(app, sync)
			result.ManagedNamespaceMetadata = namespaceMetadataOf(&r.state)
			r.state.SyncResult, p.Pinned = result, false
		}
	})
}

// awaitRetry waits until the next attempt is due, if one is scheduled, and opens it.
func (r *run) awaitRetry(ctx context.Context, last *ending) error {
	state, at := r.current(), look(r.journal, func() time.Time { return r.progress.RetryAt })
	if !at.IsZero() {
		r.edit(func() { r.endAttempt(r.progress.Attempt.Failure) })
		w := &wait{step: noStep, reason: fmt.Sprintf("Waiting for retry %d", state.RetryCount), scheduled: true, until: at, next: "It is tried again."}
		if limit := state.Operation.Retry.Limit; limit > 0 {
			w.reason += fmt.Sprintf(" of %d", limit)
		}
		if last != nil {
			w.cause = last.cause
		}
		leave := r.enter(w)
		err := sleep(ctx, time.Until(at))
		leave()
		if err != nil {
			return err
		}
	}
	r.edit(func() {
		if !at.IsZero() {
			r.progress.RetryAt, r.progress.Attempt.Failure = time.Time{}, ""
		}
		r.state.FinishedAt, r.op.Cause = nil, nil
		if !r.attempt().FinishedAt.IsZero() {
			r.op.Attempts = append(r.op.Attempts[max(0, len(r.op.Attempts)+1-maxAttempts):], model.Attempt{StartedAt: time.Now()})
		}
	})
	return nil
}

// maxAttempts is how many the timeline keeps, as retries may be endless.
const maxAttempts = 50
